package mqtt

import "fmt"

// reason is a broker's code for how a request ended: one of MQTT 5, or below 6, that of an MQTT 3.1.1 CONNACK.
type reason byte

func (r reason) Error() string { return fmt.Sprintf("%s (code 0x%02X)", r.advice(), byte(r)) }

func (r reason) advice() string {
	switch r {
	case 0x01, 0x84:
		return "it speaks neither MQTT 5 nor 3.1.1; upgrade it"
	case 0x02, 0x85:
		return `it rejects the client id; allow those that start with "txco-"`
	case 0x03, 0x88, 0x89, 0x8b:
		return "it is busy or shutting down"
	case 0x04, 0x05, 0x86, 0x87:
		return "not authorized; check the URL's user, the secret in secrets.password, and the broker's ACL"
	case 0x83:
		return "it is unwilling; check its limit on a message's size"
	case 0x90:
		return "the topic is not one that it allows; change the sink's topic"
	case 0x95:
		return "the message is too large; raise the broker's limit"
	case 0x93, 0x96, 0x97, 0x9f:
		return "a quota is used up; raise it, or lower the sink's batch"
	case 0x99:
		return "it does not accept the payload's format"
	case 0x9a:
		return "it retains no messages; allow that, or remove retain from the sink"
	case 0x9b:
		return "it does not acknowledge messages; allow QoS 1"
	}
	return "see its log"
}

// failed reports whether the reason in a PUBACK says that the message was dropped.
func (r reason) failed() bool { return r >= 0x80 }

// rejectsVersion reports whether the reason in a CONNACK asks for another version of MQTT.
func (r reason) rejectsVersion() bool { return r == 0x01 || r == 0x84 }

// blamesContent reports whether the same message would fail again, while another might not.
func (r reason) blamesContent() bool { return r == 0x83 || r == 0x90 || r == 0x95 || r == 0x99 }
