package main

import (
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

func TestShortSoak(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	race := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if err := run(t.Context(), options{duration: 4 * time.Second, upgradeEvery: time.Second / 2, seed: 1, hogs: 8, build: rig.Mode{Race: race}}, t.Output()); err != nil {
		t.Fatal(err)
	}
}
