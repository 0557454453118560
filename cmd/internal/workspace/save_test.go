package workspace

import (
	"os"
	"testing"

	"github.com/txco/txco/route/lang"
)

func TestSaveTakesOnlyTheStacksRules(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{"../till/100/a.txcl", "100/../../a.txcl", "/100/a.txcl", "_tcp/100/a.txcl", "a.txcl", "100/a.sh"} {
		source := lang.Source{Name: "shop", Files: []lang.File{{Path: "100/good.txcl"}, {Path: path}}}
		if _, err := Save(dir, source, true); err == nil {
			t.Errorf("saved %s", path)
		}
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left %v, %v", left, err)
	}
}
