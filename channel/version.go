package channel

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/txco/txco/channel/internal/wire"
)

// protocolVersions are what a client offers, and what a host names when it
// accepts none of an offer.
var protocolVersions = []string{"1.0.0", "0.9.0"}

var versionPattern = regexp.MustCompile(`^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)$`)

// negotiate picks the highest of the offered versions that is 1.x or 0.9.x.
func negotiate(offered []string) (string, *wire.Error) {
	var best []string
	for _, version := range offered {
		parts := versionPattern.FindStringSubmatch(version)
		if parts == nil {
			return "", wire.Errorf(wire.InvalidParams, "%.40q is not a version: write MAJOR.MINOR.PATCH", version)
		}
		if (parts[1] == "1" || parts[1] == "0" && parts[2] == "9") && (best == nil || slices.CompareFunc(parts[1:], best[1:], compareDigits) > 0) {
			best = parts
		}
	}
	if best == nil {
		err := wire.Errorf(wire.UnsupportedVersion, "this host speaks protocol versions 1.x and 0.9.x")
		err.Data = wire.Marshal(struct {
			Supported []string `json:"supportedVersions"`
		}{protocolVersions})
		return "", err
	}
	return best[0], nil
}

// compareDigits orders numbers of any length that have no leading zeros.
func compareDigits(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }
