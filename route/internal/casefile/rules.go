package casefile

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedRules = regexp.MustCompile("(?s)```txcl\n(.*?)```")
	notRules    = regexp.MustCompile(`(?m)^(=>|>|##) .*$|^\d+ `)
)

// AllRules returns the text of each example, of each rule in the manual, and of each test case that is kept as data.
// Repository is the path of the repository's root.
func AllRules(t *testing.T, repository string) (texts []string) {
	root := os.DirFS(repository)
	collect := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, name)
		switch text := string(data); path.Ext(name) {
		case ".txcl":
			texts = append(texts, text)
		case ".md":
			for _, block := range fencedRules.FindAllStringSubmatch(text, -1) {
				texts = append(texts, block[1])
			}
		case ".cases":
			texts = append(texts, strings.Split(notRules.ReplaceAllString(text, " "), "\n\n")...)
		case ".txt":
			texts = slices.AppendSeq(texts, strings.Lines(text))
		case ".jsonl":
			for line := range strings.Lines(text) {
				var c struct{ Files map[string]string }
				if err := json.Unmarshal([]byte(line), &c); err != nil {
					return err
				}
				for _, rule := range c.Files {
					texts = append(texts, rule)
				}
			}
		}
		return err
	}
	for _, folder := range []string{"docs", "route/testdata", "route/internal/engine/testdata", "route/internal/txcl", "route/lang"} {
		if err := fs.WalkDir(root, folder, collect); err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
