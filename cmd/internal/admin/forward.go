package admin

import (
	"cmp"
	"net/http"
)

// DefaultTo is For, unless c has been given a tenant, which it then keeps.
func (c *Client) DefaultTo(tenant string) *Client { return c.For(cmp.Or(c.options.Tenant, tenant)) }

// RoundTrip passes a request for one of the API's paths on to the daemon, with the client's token.
// The client's tenant, if it has one, replaces that of the query.
func (c *Client) RoundTrip(in *http.Request) (*http.Response, error) {
	query := in.URL.Query()
	if c.options.Tenant != "" {
		query.Set("tenant", c.options.Tenant)
	}
	out, err := c.newRequest(in.Context(), in.Method, in.URL.Path+"?"+query.Encode(), in.Body)
	if err != nil {
		return nil, err
	}
	resp, err := c.transport.RoundTrip(out)
	if err != nil {
		return nil, c.explain(err)
	}
	resp.Request = in
	return resp, nil
}
