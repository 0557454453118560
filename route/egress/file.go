package egress

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	lineEnd = regexp.MustCompile(`\r\n?|\n`)
	// tenantName is stricter than a flag is. In a file, a stray mark before a name
	// is likely an attempt at another syntax, which must not pass for a grant.
	tenantName = regexp.MustCompile(`^([a-z0-9][a-z0-9_-]*)?$`)
)

// lists are entries from one source.
type lists struct{ allow, deny []entry }

// SetFile replaces the entries that come from a file, which count beside those of
// Options. A line holds entries to allow or, after the word "deny", to deny; "#"
// begins a comment. An error gives the file's name and the line, and changes nothing.
func (p *Policy) SetFile(name, text string) error {
	var file lists
	for i, line := range lineEnd.Split(text, -1) {
		err := file.addLine(line)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
	}
	p.file.Store(&file)
	return nil
}

func (l *lists) addLine(line string) error {
	line, _, _ = strings.Cut(line, "#")
	words := strings.Fields(strings.ReplaceAll(strings.ToLower(line), ",", " "))
	if len(words) == 0 {
		return nil
	}
	list := &l.allow
	if words[0] == "deny" {
		list = &l.deny
	}
	if words[0] == "deny" || words[0] == "allow" {
		if len(words) == 1 {
			return fmt.Errorf("%q is not a heading: put it before the entries on each line, as in %[1]s 10.1.9.0/24", words[0])
		}
		words = words[1:]
	}
	entries, err := parseEntries(words)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !tenantName.MatchString(e.tenant) || e.tenant == "deny" {
			return fmt.Errorf("%.80q is not a tenant's name: write acme=10.1.0.0/16 to allow, or deny acme=10.1.0.0/16", e.tenant)
		}
	}
	*list = append(*list, entries...)
	return nil
}
