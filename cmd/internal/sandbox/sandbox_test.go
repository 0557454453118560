package sandbox

import (
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/lang"
	"github.com/txco/txco/route/processor"
)

// prober uses what a relaying handler would.
type prober struct{ unit *processor.Unit }

func init() {
	tcp.RegisterHandler("probe", func(unit *processor.Unit) tcp.Handler { return prober{unit} })
}

func (p prober) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	forLines := []string{"Batch", "Converse", "Offer", "StartTLS"}
	for field, value := range reflect.ValueOf(rc).Fields() {
		if value.Kind() == reflect.Func && value.IsNil() && !slices.Contains(forLines, field.Name) {
			return errors.New(field.Name + " is nil")
		}
	}
	return rc.Sustain(ctx, func(ctx context.Context) error {
		_, err := p.unit.Dial(ctx, processor.Destination{})
		return err
	})
}

func TestAHandlerIsToldThatNothingIsRelayed(t *testing.T) {
	const stack = "shop/_probe"
	box, err := Open(t.Context(), Options{Stack: stack, Sources: []lang.Source{{Name: stack, Files: []lang.File{{Path: "100/none.txcl"}}}}, Trace: func(route.Trace) {}})
	if err != nil {
		t.Fatal(err)
	}
	defer box.Close()
	conn, err := box.Connect(t.Context(), DefaultFacts(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Ended(); !errors.Is(err, errNoSockets) {
		t.Errorf("got %v", err)
	}
}
