package control

import (
	"slices"
	"strings"

	"github.com/caddyserver/certmagic"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/table"
)

// Certificates says for which hostnames public certificates may be ordered. Its methods read no store.
type Certificates struct {
	// Storage is where a fleet keeps what ACME needs, encrypted under Options.SecretKey.
	// With no fleet or no key it is nil.
	Storage certmagic.Storage

	table  *table.Live
	errors *errlog.Log
}

// Allowed reports whether a name may have a certificate: it is verified itself or an agent
// exposes it, and it is not local.
func (c Certificates) Allowed(name string) bool {
	return certifiable(c.table.Load(), table.CanonicalHost(name))
}

func certifiable(t *table.Table, name string) bool {
	return !isLocal(name) && !strings.HasPrefix(name, table.Wildcard) && (t.Hosts.Get(name) != route.Target{} || t.Exposes(name))
}

// Names returns every name that is Allowed, and a channel that is closed at the next change
// of any kind.
func (c Certificates) Names() (names []string, changed <-chan struct{}) {
	t := c.table.Load()
	names = slices.AppendSeq(slices.Collect(t.Hosts.Keys()), t.Exposed.Keys())
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !certifiable(t, name) }), t.Replaced
}

// Owner returns a hostname's tenant, and whether that tenant made the name up under a wildcard.
// A wildcard's owner can make up any number of names, and each needs a certificate.
func (c Certificates) Owner(hostname string) (tenant string, madeUp bool) {
	t := c.table.Load()
	return t.Binding(hostname).Tenant, t.Hosts.Get(hostname) == route.Target{}
}

// ReportWait tells a tenant why the certificate for a hostname is not being ordered yet.
func (c Certificates) ReportWait(tenant, hostname, cause string) {
	c.errors.Add(errlog.Report{Tenant: tenant, Kind: errlog.Unreachable, Cause: "a certificate must wait, because " + cause, Detail: hostname})
}
