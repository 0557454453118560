package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/txco/txco/route/internal/sink"
)

const (
	// maxResponse bounds what a broker can make the client read. It holds the metadata of some 10,000 partitions.
	maxResponse = 512 << 10
	// maxRecordBatch holds any batch of a sink, with its keys and headers. So a partition gets all of
	// its share or none, and it is the topic's own limit that decides what is too large.
	maxRecordBatch = 8 << 20
	// The client retries only enough to follow a new leader. The sink reports any other failure, and retries it.
	retries    = 3
	retryPause = 100 * time.Millisecond
)

func newClient(c *sink.Config, cluster cluster, failure *connectFailure) (*kgo.Client, error) {
	dialer := &dialer{config: c, secure: cluster.secure}
	return kgo.NewClient(
		kgo.SeedBrokers(cluster.seeds...),
		kgo.Dialer(dialer.dial),
		kgo.WithHooks(failure),
		kgo.SASL(cluster.mechanisms...),
		kgo.ClientID("txco"),
		kgo.DisableClientMetrics(),
		kgo.BrokerMaxReadBytes(maxResponse),
		kgo.FetchMaxBytes(maxResponse), // which may not be more, though nothing is fetched

		kgo.DefaultProduceTopic(c.Topic),
		kgo.RecordPartitioner(partitioner(c.ID)),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		// One request at a time keeps the order. Idempotence would not outlast the client, and may need a permission.
		kgo.DisableIdempotentWrite(),
		kgo.MaxProduceRequestsInflightPerBroker(1),
		kgo.ManualFlushing(),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(maxRecordBatch),
		kgo.ProduceRequestTimeout(max(c.Timeout, time.Second)),

		kgo.RecordRetries(retries),
		kgo.UnknownTopicRetries(1),
		kgo.RequestRetries(len(cluster.seeds)),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
		kgo.MetadataMinAge(retryPause),
	)
}

// partitioner hashes keys as Kafka's own producer does. Records with no key all go where the sink's
// id would, so that they keep their order, and a repeat follows its original.
func partitioner(sinkID string) kgo.Partitioner {
	keyless := &kgo.Record{Key: []byte(sinkID)}
	return kgo.BasicConsistentPartitioner(func(topic string) func(*kgo.Record, int) int {
		byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
		return func(r *kgo.Record, partitions int) int {
			if r.Key == nil {
				r = keyless
			}
			return byKey.Partition(r, partitions)
		}
	})
}
