package listener

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/txco/txco/route/processor"
)

// ConnInfo describes an open connection. Until that is routed, it has no
// Tenant, Stack or Host, and its Client is the socket's peer, which may be an edge.
// One that has outlived its tenant has no Tenant either.
type ConnInfo struct {
	ID string `json:"id"` // the conn field of its log and usage lines
	// Name is what rules wrote to @tcp.res.name. It may hold control characters.
	Name     string `json:"name,omitempty"`
	Listener string `json:"listener"`
	Client   string `json:"client"` // address and port
	Tenant   string `json:"tenant"`
	Stack    string `json:"stack"`
	Host     string `json:"host,omitempty"`
	// Framing is as a rule would write it, or "" for lines.
	Framing  string    `json:"framing,omitempty"`
	Started  time.Time `json:"started"`
	BytesIn  int64     `json:"bytes_in"`
	BytesOut int64     `json:"bytes_out"`
	// Messages is how many of the client's events have been run.
	Messages int64 `json:"messages"`
}

// ClientAddr returns Client parsed, or the zero value if that is no address.
func (c ConnInfo) ClientAddr() netip.AddrPort {
	addr, _ := netip.ParseAddrPort(c.Client)
	return addr
}

// Conns describes the open connections, oldest first.
func (s *Server) Conns() []ConnInfo {
	conns := s.roster.list()
	infos := make([]ConnInfo, 0, len(conns))
	for _, c := range conns {
		if !c.stream.killed() {
			infos = append(infos, c.info())
		}
	}
	slices.SortFunc(infos, func(a, b ConnInfo) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	return infos
}

// OpenConns counts the connections that hold a slot, those of listeners that an upgrade has dropped too.
func (s *Server) OpenConns() int { return len(s.roster.list()) }

// InheritedChannels counts, by Tenant and Via, the channels that earlier processes still carry on their own links.
func (s *Server) InheritedChannels() map[processor.Destination]int {
	counts := map[processor.Destination]int{}
	for _, c := range s.roster.list() {
		if c.standIn == nil {
			continue
		}
		for via, n := range *c.standIn.channels.Load() {
			counts[processor.Destination{Tenant: c.target().Tenant, Via: via}] += n
		}
	}
	return counts
}

// Kill ends the open connection that has this id, and reports whether there was
// one. Unless tenant is empty, another's connection counts as none. Reading stops
// at once, and a connection that has not closed half a second later is reset.
func (s *Server) Kill(id, tenant string) bool {
	for _, c := range s.roster.list() {
		if c.id == id && (tenant == "" || tenant == c.info().Tenant) {
			return c.kill(errKilled)
		}
	}
	return false
}

// info may be called from any goroutine.
func (c *conn) info() ConnInfo {
	info := ConnInfo{
		ID:       c.id,
		Listener: c.listener.spec.Name,
		Started:  time.Unix(0, c.started).UTC(),
		BytesIn:  c.stream.meter.in.Load(),
		BytesOut: c.stream.meter.out.Load(),
	}
	session := c.session()
	if session == nil { // and so an edge's header may yet change stream.client
		info.Client = canonicalAddr(c.stream.socket.RemoteAddr()).String()
		return info
	}
	info.Client, info.Tenant, info.Stack, info.Host = c.stream.client.String(), session.Owner(), session.Target().Stack, session.Host()
	info.Name, info.Messages = session.Name(), session.Messages()
	if frame := session.Settings().Framing; frame != nil {
		info.Framing = frame.String()
	}
	return info
}
