//go:build unix

package tunnel

import (
	"os"
	"os/exec"
	"syscall"
)

// shellCommand gives the shell a process group, so that all it starts can be
// ended with it. At a terminal it stays in ours instead: only the foreground
// group may ask for a password, and Ctrl-C reaches all of that.
func shellCommand(line string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", line)
	tty, err := os.Open("/dev/tty")
	if err == nil {
		tty.Close()
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: err != nil}
	return cmd
}

// signalShell can fail only when there is nothing left to end.
func signalShell(cmd *exec.Cmd, signal syscall.Signal) {
	if cmd.SysProcAttr.Setpgid {
		_ = syscall.Kill(-cmd.Process.Pid, signal)
	} else {
		_ = cmd.Process.Signal(signal)
	}
}

// shutDownWrites half-closes f if it is a socket, which closing would not do
// while standard input is that socket too.
func shutDownWrites(f *os.File) { _ = syscall.Shutdown(int(f.Fd()), syscall.SHUT_WR) }
