package builtin

import (
	"fmt"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin/checksum"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/value"
)

func bindUnpack(site *Site) (Func, *LiteralError) {
	layout, err := pack.Compile(site.Literal, pack.ToUnpack)
	if err != nil {
		return nil, (*LiteralError)(err)
	}
	site.Decoder = &Decoder{Call: "&unpack", Input: 1, Fields: layout.Fields}
	return func(env *envelope.Envelope, args []value.Value) (value.Value, error) {
		return layout.Unpack(&env.Arena, args[1].Bytes())
	}, nil
}

func bindPack(site *Site) (Func, *LiteralError) {
	layout, err := pack.Compile(site.Literal, pack.ToPack)
	if err != nil {
		return nil, (*LiteralError)(err)
	}
	if given := site.Args - 1; given != layout.Values() {
		return nil, &LiteralError{-1, fmt.Sprintf("&pack takes one value for each field: this layout needs %d, and has %d", layout.Values(), given)}
	}
	return func(env *envelope.Envelope, args []value.Value) (value.Value, error) {
		return layout.Pack(&env.Arena, args[1:])
	}, nil
}

func bindChecksum(site *Site) (Func, *LiteralError) {
	sum := checksum.Named(site.Literal)
	if sum == nil {
		// Their names are too much alike for the nearest to be a good guess.
		return nil, &LiteralError{0, fmt.Sprintf("there is no checksum %.40q; use %s", site.Literal, Either(checksum.Names()))}
	}
	return func(_ *envelope.Envelope, args []value.Value) (value.Value, error) {
		return value.NewInt(int64(sum(args[1].Bytes()))), nil
	}, nil
}
