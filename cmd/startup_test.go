//go:build unix

package cmd

import (
	"regexp"
	"strconv"
	"testing"
)

// Every command pays for what packages set up, and a daemon keeps it.
func TestPackagesStartLight(t *testing.T) {
	s := newSite(t)
	c := s.command("version")
	c.Env = append(c.Env, "GODEBUG=inittrace=1")
	out, err := c.CombinedOutput()
	s.must(err)
	inits := regexp.MustCompile(`init (github.com/txco/txco/(?:channel|cmd|listener|route|tlsmgr)\S*) .* (\d+) bytes`).FindAllStringSubmatch(string(out), -1)
	if inits == nil {
		t.Fatalf("no package was traced:\n%s", out)
	}
	for _, found := range inits {
		if size, _ := strconv.Atoi(found[2]); size > 2<<20 {
			t.Errorf("%s allocates %d bytes before main", found[1], size)
		}
	}
}
