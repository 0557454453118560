package kafka

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/sink/broker/rig"
	"github.com/txco/txco/scripts/brokertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func sinkTo(t *testing.T, k *brokertest.Kafka) *rig.Rig {
	return rig.New(t, Open, "kafka://txco@"+k.Addrs[0], brokertest.Password, brokertest.Topic)
}

// noise returns a string of n bytes, with its quotes, that does not compress.
func noise(n int) string {
	random := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return `"` + base64.StdEncoding.EncodeToString(random)[:n-2] + `"`
}

func TestEachKeyKeepsItsPartitionAndOrder(t *testing.T) {
	k := brokertest.NewKafka(t)
	r := sinkTo(t, k)
	r.Key = []string{"device", "id"}
	ids, keys := []string{`"a"`, `"b"`, `"c"`, `7`, `"\udcff"`, `null`}, []string{"a", "b", "c", "7", "\xff", ""}
	var values []string
	for i := range 600 {
		values = append(values, fmt.Sprintf(`{"device":{"id":%s},"pad":%s}`, ids[i%len(ids)], noise(1000+i)))
	}
	r.Delivers(values[:300]...)
	k.Cluster.ShufflePartitionLeaders()
	r.Delivers(values[300:]...)

	partitions, latest, count := map[string]int32{}, map[int32]int{}, 0
	k.Read(func(m brokertest.Message) bool {
		position, _ := strconv.Atoi(m.Headers["txco-position"])
		if position <= latest[m.Partition] || m.Headers["txco-epoch"] != "epoch" || m.Value != values[position-1] || m.Key != keys[(position-1)%len(keys)] {
			t.Fatalf("after position %d came %.80v", latest[m.Partition], m)
		}
		if was, seen := partitions[m.Key]; seen && was != m.Partition {
			t.Fatalf("the key %q is in two partitions", m.Key)
		}
		partitions[m.Key], latest[m.Partition] = m.Partition, position
		count++
		return count < len(values)
	})
	if len(latest) < 2 {
		t.Errorf("the keys went to %v", partitions)
	}
}

func TestTheTopicsLimitDecidesWhatIsTooLarge(t *testing.T) {
	k := brokertest.NewKafka(t)
	r := sinkTo(t, k)
	r.Refuses("max.message.bytes", noise(1<<20))
	r.Delivers("1")
	r.Refuses("max.message.bytes", "2", noise(1<<20), "3")
	r.Delivers("4")
	want := "14"
	k.Read(func(m brokertest.Message) bool {
		if m.Value != want[:1] {
			t.Fatalf("got %.20s, want %.1s", m.Value, want)
		}
		want = want[1:]
		return want != ""
	})
	sinkTo(t, brokertest.NewKafka(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "2000000"}))).Delivers(noise(1 << 20))
}

func TestAMissingTopicIsAFailureUntilItIsCreated(t *testing.T) {
	k := brokertest.NewKafka(t, kfake.AllowAutoTopicCreation())
	r := sinkTo(t, k)
	r.Topic = "later"
	r.Fails("--create --topic later", "1")
	if err := k.Cluster.CreateTopic("later", 1, nil); err != nil {
		t.Fatal(err)
	}
	r.Delivers("1")
}

func TestLogins(t *testing.T) {
	cert, pool := rig.Certificate()
	users := []kfake.Opt{kfake.Superuser("PLAIN", "plain", "secret"), kfake.Superuser("SCRAM-SHA-256", "scram", "secret")}
	open := brokertest.NewKafka(t, users...).Addrs[0]
	secure := brokertest.NewKafka(t, append(users, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{cert}}))...).Addrs[0]
	for _, c := range []struct{ url, password, failure string }{
		{"kafka://plain@" + open + "?sasl=PLAIN", "secret", ""},
		{"kafka://scram@" + open + "?sasl=scram-sha-256", "secret", ""},
		{"kafkas://txco@" + secure, brokertest.Password, ""},
		{"kafka://txco@" + open, "wrong", "secrets.password"},
		{"kafka://plain@" + open + "?sasl=plain", "wrong", "secrets.password"},
		{"kafka://plain@" + open, "secret", "sasl="},
		{"kafka://" + open, "", "secrets.password"},
		{"kafka://txco@" + open, "", "secrets.password"},
		{"kafka://txco@" + secure, brokertest.Password, "kafkas://"},
		{"kafka://txco@" + open + "?sasl=gssapi", "secret", "must be plain"},
		{"kafka://" + open + "?acks=0", "", "write a Kafka URL"},
		{"kafka://" + open + "/records", "", "topic ="},
	} {
		t.Run("", func(t *testing.T) {
			t.Log(c.url)
			r := rig.New(t, Open, c.url, c.password, brokertest.Topic)
			r.TLS.RootCAs = pool
			if c.failure == "" {
				r.Delivers("1")
			} else {
				r.Fails(c.failure, "1")
			}
		})
	}
	rig.New(t, Open, "kafkas://txco@"+secure, brokertest.Password, brokertest.Topic).Fails("secrets.ca", "1")
}

func TestClientCertificate(t *testing.T) {
	cert, pool := rig.Certificate()
	k := brokertest.NewKafka(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequireAnyClientCert}))
	r := rig.New(t, Open, "kafkas://txco@"+k.Addrs[0], brokertest.Password, brokertest.Topic)
	r.TLS.RootCAs = pool
	r.Fails("certificate required", "1")
	r.TLS = &tls.Config{RootCAs: pool, Certificates: []tls.Certificate{cert}}
	r.Delivers("1")
}

func TestPlainIsChosenUnaskedOnlyOverTLS(t *testing.T) {
	cert, pool := rig.Certificate()
	onlyPlain := func(scheme string, options ...kfake.Opt) *rig.Rig {
		k := brokertest.NewKafka(t, append(options, kfake.Superuser("PLAIN", "plain", "secret"))...)
		k.Cluster.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
			k.Cluster.KeepControl()
			answer := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
			answer.ErrorCode, answer.SupportedMechanisms = kerr.UnsupportedSaslMechanism.Code, []string{"PLAIN"}
			return answer, nil, request.(*kmsg.SASLHandshakeRequest).Mechanism != "PLAIN"
		})
		r := rig.New(t, Open, scheme+"://plain@"+k.Addrs[0], "secret", brokertest.Topic)
		r.TLS.RootCAs = pool
		return r
	}
	onlyPlain("kafka").Fails("does not offer this way", "1")
	onlyPlain("kafkas", kfake.TLS(&tls.Config{Certificates: []tls.Certificate{cert}})).Delivers("1")
}

func TestAnySeedWillDo(t *testing.T) {
	k := brokertest.NewKafka(t)
	const down = "127.0.0.1:1"
	for _, url := range []string{"kafka://txco@" + down + "?broker=" + k.Addrs[0], "kafka://txco@" + k.Addrs[0] + "?broker=" + down} {
		r := rig.New(t, Open, url, brokertest.Password, brokertest.Topic)
		dial := r.Dial
		r.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			if address == down {
				return nil, errors.New("down")
			}
			return dial(ctx, address)
		}
		r.Delivers("1")
	}
}

func TestAStoppedClusterIsNamed(t *testing.T) {
	k := brokertest.NewKafka(t)
	r := sinkTo(t, k)
	r.Delivers("1")
	k.Stop()
	r.Fails("cannot connect to the broker", "2")
	r.Fails("cannot connect to the broker", "2")
}

func TestTheTimeoutHoldsForARecordInFlight(t *testing.T) {
	k := brokertest.NewKafka(t)
	r := sinkTo(t, k)
	r.Delivers("1")
	acks := make(chan int16, 1)
	k.Cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		acks <- request.(*kmsg.ProduceRequest).Acks
		return nil, nil, true // It never answers.
	})
	r.Timeout = 200 * time.Millisecond
	r.Fails("deadline exceeded", "2")
	if got := <-acks; got != -1 {
		t.Errorf("it asked for %d acknowledgements, not all", got)
	}
}

func TestABrokersAnswerDecidesARecordsFate(t *testing.T) {
	k := brokertest.NewKafka(t)
	var code atomic.Int32
	k.Cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		k.Cluster.KeepControl()
		asked, answer := request.(*kmsg.ProduceRequest).Topics[0], request.ResponseKind().(*kmsg.ProduceResponse)
		answer.Topics = []kmsg.ProduceResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{
			{Partition: asked.Partitions[0].Partition, ErrorCode: int16(code.Load())},
		}}}
		return answer, nil, true
	})
	r := sinkTo(t, k)
	for _, c := range []struct {
		answer *kerr.Error
		expect func(string, ...string)
		text   string
	}{
		{kerr.InvalidRecord, r.Refuses, "needs a key"},
		{kerr.InvalidTimestamp, r.Refuses, "the record's time"},
		{kerr.TopicAuthorizationFailed, r.Fails, "ACLs"},
		{kerr.NotEnoughReplicas, r.Fails, "min.insync.replicas"},
	} {
		code.Store(int32(c.answer.Code))
		c.expect(c.text, "1")
	}
}

func TestAHugeAnswerIsNotRead(t *testing.T) {
	r := rig.New(t, Open, "kafka://127.0.0.1:1", "", "t")
	r.Dial = func(context.Context, string) (net.Conn, error) {
		client, broker := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, broker) }()
		go func() { _ = binary.Write(broker, binary.BigEndian, int32(maxResponse+1)) }()
		return client, nil
	}
	r.Fails(strconv.Itoa(maxResponse), "1")
}

func TestConnectionsAreBounded(t *testing.T) {
	d := dialer{config: &sink.Config{Dial: func(context.Context, string) (net.Conn, error) {
		conn, _ := net.Pipe()
		return conn, nil
	}}}
	dial := func() (net.Conn, error) { return d.dial(t.Context(), "tcp", "127.0.0.1:1") }
	var last net.Conn
	for range maxConns {
		last, _ = dial()
	}
	if _, err := dial(); err == nil {
		t.Error("it made one too many")
	}
	_ = last.Close()
	if _, err := dial(); err != nil {
		t.Errorf("after one was closed: %v", err)
	}
}
