package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/txco/txco/listener/upstream"
)

// maxAgents bounds the agents that have a series of their own, since tenants name them.
const maxAgents = 1000

// Upstreams reports the operator's upstreams and the tenants' agents.
func (r *Registry) Upstreams(set *upstream.Set) {
	hostUp := prometheus.NewDesc("txco_upstream_up", "1 while the node is connected to an upstream.", []string{"name"}, nil)
	agentUp := prometheus.NewDesc("txco_agent_up", "1 while an agent is connected, and 0 for a day after.", []string{"tenant", "name"}, nil)
	connected := prometheus.NewDesc("txco_agents_connected", "Agents that are connected.", nil, nil)
	r.all.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, host := range set.Hosts("") {
			out <- prometheus.MustNewConstMetric(hostUp, prometheus.GaugeValue, bit(host.Up), host.Name)
		}
		var count float64
		for i, agent := range set.Agents("", nil) {
			count += bit(agent.Up)
			if i < maxAgents {
				out <- prometheus.MustNewConstMetric(agentUp, prometheus.GaugeValue, bit(agent.Up), agent.Tenant, agent.Name)
			}
		}
		out <- prometheus.MustNewConstMetric(connected, prometheus.GaugeValue, count)
	}))
}
