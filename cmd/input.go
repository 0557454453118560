package cmd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	// maxStdinBytes is well above any value that a daemon takes, to leave room for layout.
	maxStdinBytes = 1 << 20
	// maxTypedRunes is where package term starts to drop what is typed.
	maxTypedRunes = 4096
)

// readValue reads all of r, less a byte-order mark and one last newline.
func readValue(r io.Reader) ([]byte, error) {
	value, err := io.ReadAll(io.LimitReader(r, maxStdinBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(value) > maxStdinBytes:
		return nil, fmt.Errorf("stdin holds over %d MiB, and a value may be 64 KiB", maxStdinBytes>>20)
	}
	value, cut := bytes.CutSuffix(bytes.TrimPrefix(value, []byte("\ufeff")), []byte("\n"))
	if cut {
		value = bytes.TrimSuffix(value, []byte("\r"))
	}
	if len(value) == 0 {
		return nil, errors.New("stdin is empty; pipe the value in")
	}
	return value, nil
}

// readHidden reads a value from stdin. On a terminal it asks for one line, without echo.
func readHidden(prompt string) (value []byte, err error) {
	fd := int(os.Stdin.Fd())
	if !term.IsTerminal(fd) {
		return readValue(os.Stdin)
	}
	// In raw mode Ctrl-C is a key, so it cannot leave the terminal without its echo.
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, term.Restore(fd, state)) }()
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "").ReadPassword(prompt)
	switch {
	case errors.Is(err, io.EOF):
		fmt.Fprint(os.Stderr, "\r\n")
		return nil, errors.New("cancelled")
	case err != nil && !errors.Is(err, term.ErrPasteIndicator):
		return nil, err
	case utf8.RuneCountInString(line) >= maxTypedRunes:
		return nil, errors.New("the value is too long to type; pipe it in")
	}
	return []byte(line), nil
}
