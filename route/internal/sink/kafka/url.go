package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const maxSeeds = 16

// cluster is what a URL says: kafka[s]://USER@HOST:PORT?broker=HOST:PORT&sasl=MECHANISM.
type cluster struct {
	seeds      []string
	secure     bool
	mechanisms []sasl.Mechanism // the best first
}

func parseURL(target *url.URL) (cluster, error) {
	query, err := url.ParseQuery(target.RawQuery)
	seeds, mechanism := query["broker"], query.Get("sasl")
	query.Del("broker")
	query.Del("sasl")
	if err != nil || len(query) > 0 || strings.Trim(target.Path, "/") != "" || strings.Contains(target.Host, ",") {
		return cluster{}, errors.New(`write a Kafka URL as kafka://USER@HOST:PORT?broker=HOST:PORT&sasl=MECHANISM, with a broker= for each further host, and give the topic as topic = "…"`)
	}
	if len(seeds) >= maxSeeds {
		return cluster{}, fmt.Errorf("a Kafka URL may name %d brokers; a few are enough to find the rest", maxSeeds)
	}
	c := cluster{secure: target.Scheme == "kafkas"}
	c.seeds = append([]string{net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "9092"))}, seeds...)
	c.mechanisms, err = mechanisms(target.User, mechanism, c.secure)
	return c, err
}

// mechanisms returns the ways to log in. PLAIN shows the password, so without TLS it must be asked for.
func mechanisms(user *url.Userinfo, chosen string, secure bool) ([]sasl.Mechanism, error) {
	name := user.Username()
	password, _ := user.Password()
	if name == "" && password == "" && chosen == "" {
		return nil, nil
	}
	if name == "" || password == "" {
		return nil, errors.New("SASL needs a user and a password; write kafkas://USER@HOST, and name the password's secret in secrets.password")
	}
	hashed := scram.Auth{User: name, Pass: password}
	all := []sasl.Mechanism{hashed.AsSha512Mechanism(), hashed.AsSha256Mechanism(), plain.Auth{User: name, Pass: password}.AsMechanism()}
	switch {
	case chosen == "" && secure:
		return all, nil
	case chosen == "":
		return all[:2], nil
	}
	for _, m := range all {
		if strings.EqualFold(m.Name(), chosen) {
			return []sasl.Mechanism{m}, nil
		}
	}
	return nil, errors.New("the URL's sasl must be plain, scram-sha-256 or scram-sha-512")
}
