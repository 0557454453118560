package builtin

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/google/uuid"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// shortText returns a string for a parser that copies what it refuses, or "" if it is too long to be right.
func shortText(v value.Value) string {
	const longest = 256
	if v.Len() > longest {
		return ""
	}
	return v.Text()
}

func inCIDR(_ *envelope.Envelope, args []value.Value) (value.Value, error) {
	addr, err := netip.ParseAddr(shortText(args[0]))
	if err != nil {
		return none, errors.New("argument 1 is not an IP address")
	}
	addr = addr.Unmap().WithZone("")
	found := false
	for i, arg := range args[1:] {
		network, err := netip.ParsePrefix(shortText(arg))
		if err != nil {
			return none, fmt.Errorf(`argument %d is not a network, such as "10.0.0.0/8" or "192.0.2.1/32"`, i+2)
		}
		found = found || network.Contains(addr)
	}
	return value.NewBool(found), nil
}

func newUUID(env *envelope.Envelope, _ []value.Value) (value.Value, error) {
	id, err := uuid.NewV7()
	if err != nil {
		return none, err
	}
	text := id.String()
	env.Arena.Charge(len(text))
	return value.NewString(text), nil
}
