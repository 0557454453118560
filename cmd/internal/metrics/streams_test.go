package metrics

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route/control"
)

func TestAScrapeOutlastsAStoreThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan int64, 1)
		r := New("test")
		go r.streamsFrom(func(ctx context.Context) (*reading, error) {
			select {
			case records := <-answers:
				return &reading{at: time.Now(), streams: []control.Stream{{Tenant: "t", Name: "s", Records: records}}}, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}).Run(t.Context())
		handler := r.Handler(func() bool { return false })
		scrape := func(records, staleness string) {
			t.Helper()
			page, began := httptest.NewRecorder(), time.Now()
			handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			if took := time.Since(began); page.Code != http.StatusOK || took > freshWait {
				t.Errorf("status %d after %v", page.Code, took)
			}
			for _, sample := range []string{`txco_stream_records{stream="s",tenant="t"} ` + records, "txco_streams_staleness_seconds " + staleness} {
				if !strings.Contains(page.Body.String(), "\n"+sample+"\n") {
					t.Errorf("no %s in\n%s", sample, page.Body)
				}
			}
		}

		answers <- 1
		scrape("1", "0")
		scrape("1", "0.25") // which begins a reading that hangs
		scrape("1", "0.5")
		time.Sleep(readTimeout)
		answers <- 2
		scrape("2", "0")
	})
}
