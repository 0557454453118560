package ending

import (
	"strings"
	"testing"
)

func TestGoodbye(t *testing.T) {
	alert := "\x17\x03\x03\x00\x13" + strings.Repeat("a", 19)
	olderAlert := "\x15\x03\x03\x00\x1a" + strings.Repeat("a", 26)
	data := "\x17\x03\x03\x00\x16" + strings.Repeat("d", 22)
	for name, c := range map[string]struct {
		carried []string
		lost    int
		want    bool
	}{
		"nothing":                 {nil, 0, false},
		"data":                    {[]string{data}, 0, false},
		"an alert":                {[]string{data, alert}, 0, true},
		"an alert of TLS 1.2":     {[]string{data, olderAlert}, 0, true},
		"an alert joined to data": {[]string{data + alert}, 0, true},
		"a part of an alert":      {[]string{alert[:23]}, 0, false},
		"data after an alert":     {[]string{alert, data}, 0, false},
		"both alerts lost":        {[]string{alert}, 2 * len(alert), true},
		"data lost with an alert": {[]string{data + alert}, len(data + alert), false},
	} {
		var g Goodbye
		for _, text := range c.carried {
			g.Carrying([]byte(text))
		}
		g.Lost(c.lost)
		if g.Said() != c.want {
			t.Errorf("%s: Said is %t", name, !c.want)
		}
	}
}
