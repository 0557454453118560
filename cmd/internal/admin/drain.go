package admin

import (
	"context"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"
)

// Whether the running node takes connections, and whether it should be sent any.
var (
	getDrain  = define("GET", "/v1/drain", operatorOnly, (*server).drainState)
	setDrain  = define("POST", "/v1/drain", operatorOnly, (*server).drain)
	getHealth = define("GET", "/v1/health", operatorOnly, (*server).health)
)

const maxDrainWait = 7 * 24 * time.Hour

type drainRequest struct {
	Resume bool   `json:"resume,omitempty"`
	WaitMS *int64 `json:"wait_ms,omitempty"` // nil leaves the open connections be
}

// Drain is whether a node turns new connections away, whether it closes the open ones, and how many those are.
type Drain struct {
	Draining bool `json:"draining"`
	Closing  bool `json:"closing"`
	Conns    int  `json:"conns"`
}

// Health is what /healthz answers.
type Health struct {
	Healthy bool     `json:"healthy"`
	Causes  []string `json:"causes"`
}

// Drain has the node turn new connections away, or with resume take them again.
func (c *Client) Drain(ctx context.Context, resume bool) (Drain, error) {
	return call(ctx, c, setDrain, scope{}, drainRequest{Resume: resume})
}

// CloseGradually has the node drain, and close its connections over period. It does not wait for that.
func (c *Client) CloseGradually(ctx context.Context, period time.Duration) (Drain, error) {
	return call(ctx, c, setDrain, scope{}, drainRequest{WaitMS: new(period.Milliseconds())})
}

// DrainState reports how far a drain has come.
func (c *Client) DrainState(ctx context.Context) (Drain, error) {
	return call(ctx, c, getDrain, scope{}, none{})
}

// Health reports whether the node should be sent connections.
func (c *Client) Health(ctx context.Context) (Health, error) {
	return call(ctx, c, getHealth, scope{}, none{})
}

func (s *server) drain(_ context.Context, _ scope, req drainRequest) (Drain, error) {
	switch {
	case req.WaitMS == nil:
		s.Head.SetDraining(!req.Resume)
	case req.Resume:
		return Drain{}, refuse(http.StatusBadRequest, "give either resume or wait_ms, not both")
	case *req.WaitMS < 0 || *req.WaitMS > maxDrainWait.Milliseconds():
		return Drain{}, refuse(http.StatusBadRequest, "the wait must be from 0 to %.0fh", maxDrainWait.Hours())
	default:
		s.Head.CloseGradually(time.Duration(*req.WaitMS) * time.Millisecond)
	}
	d := s.currentDrain()
	if req.Resume && d.Draining {
		return d, refuse(http.StatusConflict, "the daemon is shutting down, and cannot resume; start it again")
	}
	s.Logger.Info("drain set", zap.Bool("draining", d.Draining), zap.Bool("closing", d.Closing), zap.Int("conns", d.Conns))
	return d, nil
}

func (s *server) drainState(context.Context, scope, none) (Drain, error) {
	return s.currentDrain(), nil
}

func (s *server) currentDrain() Drain {
	return Drain{Draining: s.Head.Draining(), Closing: s.Head.Closing(), Conns: s.Head.OpenConns()}
}

func (s *server) health(context.Context, scope, none) (Health, error) {
	health := Health{Healthy: true, Causes: []string{}}
	if fault := s.Health(); fault != nil {
		health = Health{Causes: strings.Split(fault.Error(), "\n")}
	}
	return health, nil
}
