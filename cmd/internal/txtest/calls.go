package txtest

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/txco/txco/route/control"
)

// answerStream is the stream of a record that stands for a call's answer, since the two are
// compared alike. No real stream has this name.
const answerStream = ""

// waitOption is --wait and its value, at either end of what follows a send's topic. What ends
// as a quoted or JSON message does is a part of that message.
var waitOption = regexp.MustCompile(`^--wait[\s=]+(\S+)\s*|\s+--wait[\s=]+(\S*[^\s"}\]])$`)

// cutWait takes --wait from text. wait is zero if there is none.
func cutWait(text string) (rest string, wait time.Duration, err error) {
	found := waitOption.FindStringSubmatch(text)
	if found == nil {
		return text, 0, nil
	}
	wait, err = time.ParseDuration(found[1] + found[2])
	if err != nil || wait <= 0 {
		return "", 0, errors.New("--wait takes a duration, as in: --wait 10s")
	}
	return waitOption.ReplaceAllString(text, ""), wait, nil
}

func parseAnswer(line int, text string) (*wantedRecord, error) {
	value, err := asJSON(cmp.Or(text, wildcard))
	return &wantedRecord{line, newRecord(answerStream, value)}, err
}

func (a post) do(p *player) error {
	if a.Topic == "" {
		a.Conn = p.current.ID
	}
	if a.wait == 0 {
		return p.box.Send(p.ctx, a.Message)
	}
	call, err := p.box.Call(a.Message, a.wait)
	if err == nil {
		p.calls = append(p.calls, call)
	}
	return err
}

// collectAnswers records the answers that calls have had since it was last called.
func (p *player) collectAnswers() {
	p.calls = slices.DeleteFunc(p.calls, func(call *control.Call) bool {
		select {
		case <-call.Done():
		default:
			return false
		}
		if answer, err := call.Result(); err == nil {
			p.addRecord(answerStream, answer.JSON)
		}
		return true
	})
}
