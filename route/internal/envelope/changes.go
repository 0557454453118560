package envelope

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/txco/txco/route/internal/value"
)

// What one connection may have.
const (
	MaxTopics = 256
	MaxTimers = 8
)

const (
	maxTopicBytes = 256
	maxTimerName  = 64
	minTimer      = 10 * time.Millisecond
)

// Changes are made to a connection's topics and timers together. Leave comes before Join.
type Changes struct {
	Leave, Join []string
	// Timers has how long each is to run from now, or 0 to cancel it.
	Timers map[string]time.Duration
}

// Check returns what is wrong with c for any connection, or nil.
func (c Changes) Check() error {
	if len(c.Join) > MaxTopics || len(c.Leave) > MaxTopics {
		return ErrTooManyTopics
	}
	for _, topic := range slices.Concat(c.Leave, c.Join) {
		if err := CheckTopic(topic); err != nil {
			return err
		}
	}
	for name, after := range c.Timers {
		if name == "" || len(name) > maxTimerName {
			return fmt.Errorf("a timer has a name of 1 to %d bytes", maxTimerName)
		}
		if after != 0 && after < minTimer {
			return fmt.Errorf("a timer must run for %v at least", minTimer)
		}
	}
	return nil
}

// ErrTooManyTopics reports a connection that would pass MaxTopics.
var ErrTooManyTopics = fmt.Errorf("a connection may be in %d topics; leave some first", MaxTopics)

// CheckTopic returns why name cannot be a topic's, or nil.
func CheckTopic(name string) error {
	if name == "" || len(name) > maxTopicBytes {
		return fmt.Errorf("a topic is a name of 1 to %d bytes", maxTopicBytes)
	}
	return nil
}

// ParseChanges reads the values of @tcp.res.join, @tcp.res.leave and @tcp.res.timer. Any may be missing.
func ParseChanges(join, leave, timers value.Value) (c Changes, err error) {
	c.Join, err = parseTopics(join)
	if err != nil {
		return c, fmt.Errorf("@tcp.res.join %w", err)
	}
	c.Leave, err = parseTopics(leave)
	if err != nil {
		return c, fmt.Errorf("@tcp.res.leave %w", err)
	}
	c.Timers, err = parseTimers(timers)
	if err != nil {
		return c, err
	}
	return c, c.Check()
}

// parseTopics takes a number for its digits, as a device's id may be one.
func parseTopics(v value.Value) (names []string, _ error) {
	for _, item := range oneOrMany(v) {
		switch {
		case item.IsNull():
		case item.IsString(), item.IsNumber():
			names = append(names, item.Text())
		default:
			return nil, errors.New("takes the name of a topic, or a list of names")
		}
	}
	return names, nil
}

func parseTimers(v value.Value) (map[string]time.Duration, error) {
	if v.IsNull() {
		return nil, nil
	}
	if v.Kind() != value.Object {
		return nil, errors.New(`@tcp.res.timer takes names; write @tcp.res.timer.NAME = "30s"`)
	}
	timers := map[string]time.Duration{}
	for _, m := range v.Members() {
		after, err := parseDuration(m.Value)
		if err != nil && !m.Value.IsNull() {
			return nil, fmt.Errorf("a timer %w, or null to cancel it", err)
		}
		timers[m.Key] = after
	}
	return timers, nil
}
