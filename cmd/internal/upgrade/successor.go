package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"

	"github.com/txco/txco/cmd/internal/handover"
)

const (
	// roleVariable tells a process which part it has in an upgrade, and the descriptor of its pipe to
	// the daemon, as in "successor 7".
	roleVariable = "_TXCO_UPGRADE"
	goBetween    = "go-between"
	successor    = "successor"
)

// report is what a successor tells the daemon: first its pid, and then that it serves or why it cannot.
type report struct {
	handover.Process
	Serving bool   `json:"serving,omitempty"`
	Error   string `json:"error,omitempty"`
}

// Reporter is a successor's pipe to the daemon that started it. A nil Reporter reports nothing.
type Reporter struct{ pipe *os.File }

// Join must be the first thing that the process does. In a successor that a daemon has started, it
// returns a Reporter. In a go-between, it starts the successor and exits. Otherwise it returns nil.
func Join() *Reporter {
	var role string
	var fd uintptr
	if _, err := fmt.Sscan(os.Getenv(roleVariable), &role, &fd); err != nil {
		return nil
	}
	_ = os.Unsetenv(roleVariable) // which cannot fail
	r := &Reporter{os.NewFile(fd, "reports")}
	if role == goBetween {
		if err := r.startSuccessor(); err != nil {
			r.Fail(err.Error())
		}
		os.Exit(0)
	}
	r.send(report{Process: handover.Process{PID: os.Getpid()}})
	return r
}

func (r *Reporter) startSuccessor() error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	c := exec.Command(binary, os.Args[1:]...)
	equip(c, successor, os.Environ(), r.pipe)
	return c.Start()
}

// equip gives a command its role, an inheritable pipe, and this process's input and output.
func equip(c *exec.Cmd, role string, environment []string, pipe *os.File) {
	c.Env = append([]string{fmt.Sprintf("%s=%s %d", roleVariable, role, pipe.Fd())}, environment...)
	c.Stdin, c.Stdout, c.Stderr = os.Stdin, os.Stdout, os.Stderr
}

// Serving reports success. Nothing is reported after it.
func (r *Reporter) Serving(self handover.Process) {
	if r != nil {
		r.send(report{Process: self, Serving: true})
		_ = r.pipe.Close()
	}
}

// Fail reports why the process is about to exit.
func (r *Reporter) Fail(why string) {
	if r != nil {
		r.send(report{Error: why})
	}
}

func (r *Reporter) send(m report) { _ = json.NewEncoder(r.pipe).Encode(m) } // the daemon may have gone
