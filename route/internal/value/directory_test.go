package value

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// Keys repeat, some are spelt with an escape, and elements take different numbers of tokens.
func longText(random *rand.Rand) string {
	var items, members []string
	for i := range longTokens {
		item := fmt.Sprintf([]string{`%d`, `"%d"`, `[%d,[]]`, `{"k1":%d}`}[random.IntN(4)], i)
		items = append(items, item)
		members = append(members, fmt.Sprintf(`"%s%d":%s`, []string{`k`, `\u006b`}[random.IntN(2)], random.IntN(longTokens), item))
	}
	return fmt.Sprintf(`{"list":[%s],"map":{%s}}`, strings.Join(items, ","), strings.Join(members, ","))
}

func TestADirectoryFindsWhatAWalkDoes(t *testing.T) {
	a, random := NewArena(0), rand.New(rand.NewPCG(1, 2))
	for range 5 { // later texts lie where earlier ones did
		a.Reset(new(NewBudget(0, nil)))
		v, err := a.Parse([]byte(longText(random)))
		if err != nil {
			t.Fatal(err)
		}
		list, object := v.Get("list"), v.Get("map")
		for i := range longTokens + 1 {
			key := fmt.Sprint("k", i)
			for what, found := range map[string][2]Value{
				"element":              {a.Index(list, NewInt(int64(i))), list.Get(fmt.Sprint(i))},
				"element from the end": {a.Index(list, NewInt(int64(-1-i))), list.Get(fmt.Sprint(longTokens - 1 - i))},
				"element on a path":    {a.Find(v, Path{"list", fmt.Sprint(i)}), list.Get(fmt.Sprint(i))},
				"member in a query":    {a.Query(v, Path{"map", key}), object.Get(key)},
				"member":               {a.Index(object, NewString(key)), object.Get(key)},
			} {
				if !Heap.Equal(found[0], found[1]) {
					t.Fatalf("%s %d is %s, not %s", what, i, found[0].Text(), found[1].Text())
				}
			}
		}
		for _, long := range []Value{list, object} {
			if a.placesIn(long) == nil || a.Len(long) != long.Len() {
				t.Fatalf("the directory has %d of %d entries", len(a.placesIn(long)), long.Len())
			}
		}
	}
}

func TestAnInterruptedSortLeavesNoDirectory(t *testing.T) {
	a := NewArena(0)
	v, err := a.Parse([]byte(longText(rand.New(rand.NewPCG(1, 2)))))
	if err != nil {
		t.Fatal(err)
	}
	object := v.Get("map")
	for range maxWalks {
		if a.placesIn(object) != nil {
			t.Fatal("a few lookups have built a directory")
		}
	}
	a.Budget = NewBudget(0, func() error { return ErrMemory })
	if Try(func() { a.placesIn(object) }) == nil {
		t.Error("the sort was not interrupted")
	}
	a.Budget = NewBudget(0, nil)
	if len(a.placesIn(object)) != object.Len() {
		t.Error("the directory was not built afresh")
	}
}
