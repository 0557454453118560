package brokertest

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Topic is the one that a Kafka starts with. It has four partitions.
const Topic = "records"

// Kafka is franz-go's imitation of a cluster, with two brokers, which keeps its records across restarts.
type Kafka struct {
	Cluster *kfake.Cluster // nil while stopped
	Addrs   [2]string

	t       testing.TB
	options []kfake.Opt
}

// NewKafka starts a cluster for one test. Its User logs in with SCRAM-SHA-512.
func NewKafka(t testing.TB, options ...kfake.Opt) *Kafka {
	t.Helper()
	var first, second int
	for first == second {
		first, second = FreePort(), FreePort()
	}
	k := &Kafka{t: t, Addrs: [2]string{fmt.Sprint("127.0.0.1:", first), fmt.Sprint("127.0.0.1:", second)}}
	k.options = append([]kfake.Opt{
		kfake.Ports(first, second), kfake.DataDir(t.TempDir()), kfake.SeedTopics(4, Topic),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", User, Password),
	}, options...)
	k.Start()
	t.Cleanup(k.Stop)
	return k
}

// Start starts a stopped cluster.
func (k *Kafka) Start() {
	k.t.Helper()
	cluster, err := kfake.NewCluster(k.options...)
	must(k.t, err)
	k.Cluster = cluster
}

// Stop ends the cluster.
func (k *Kafka) Stop() {
	if k.Cluster != nil {
		k.Cluster.Close()
		k.Cluster = nil
	}
}

// Read gives more each record of the Topic, in order for each partition, until that returns false.
func (k *Kafka) Read(more func(Message) bool) {
	k.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addrs[0]), kgo.ConsumeTopics(Topic), kgo.SASL(scram.Auth{User: User, Pass: Password}.AsSha512Mechanism()))
	must(k.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(k.t.Context(), patience)
	defer cancel()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			k.t.Fatalf("a record never arrived: %v", err)
		}
		for _, r := range fetches.Records() {
			m := Message{Topic: r.Topic, Key: string(r.Key), Value: string(r.Value), Partition: r.Partition, Headers: map[string]string{}}
			for _, h := range r.Headers {
				m.Headers[h.Key] = string(h.Value)
			}
			if !more(m) {
				return
			}
		}
	}
}
