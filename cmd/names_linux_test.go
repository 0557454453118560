package cmd

import (
	"testing"

	"github.com/txco/txco/listener"
)

func TestANameSurvivesAnUpgrade(t *testing.T) {
	s := newSite(t)
	first := s.startNaming()
	c := s.login(first, "a")
	s.start(serveUpgradable("--takeover")...)
	first.awaitExit()
	c.ask("who", "a")
	if found := listed[listener.ConnInfo](s, "conns", "--name", "a"); len(found) != 1 || found[0].Messages != 2 {
		t.Errorf("found %+v", found)
	}
}
