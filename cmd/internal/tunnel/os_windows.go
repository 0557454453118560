package tunnel

import (
	"os"
	"os/exec"
	"syscall"
)

func shellCommand(line string) *exec.Cmd {
	cmd := exec.Command("cmd")
	// cmd.exe does not read the quoting that Go would give an argument.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + line + `"`}
	return cmd
}

// signalShell kills, the only way that Windows has.
func signalShell(cmd *exec.Cmd, _ syscall.Signal) { _ = cmd.Process.Kill() }

// shutDownWrites has nothing to do: standard output is not a socket here.
func shutDownWrites(*os.File) {}
