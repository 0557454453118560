package lsp

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sourcegraph/jsonrpc2"
)

// maxMessageBytes leaves room for the largest rule file, with every byte escaped.
const maxMessageBytes = 16 << 20

// boundedCodec reads messages in the library's stead, which takes any length of header or body.
type boundedCodec struct {
	jsonrpc2.VSCodeObjectCodec
	fault chan error // has room for the one that ends the session
}

var errHeader = errors.New("a message must start with a Content-Length header and an empty line")

// ReadObject keeps a fault from the library, which would log it only after it has let the process end.
func (c boundedCodec) ReadObject(stream *bufio.Reader, v any) error {
	err := readMessage(stream, v)
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	c.fault <- err
	return io.EOF
}

func readMessage(stream *bufio.Reader, v any) error {
	length, err := readHeader(stream)
	if err != nil {
		return err
	}
	if length > maxMessageBytes {
		return fmt.Errorf("a message may have %d bytes, and this has %d; close the file that is so large", maxMessageBytes, length)
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(stream, body); err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

// readHeader returns the length of the body that follows. A line must fit the stream's buffer.
func readHeader(stream *bufio.Reader) (length uint64, _ error) {
	for {
		line, err := stream.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			return 0, errHeader
		} else if err != nil {
			return 0, err
		}
		name, value, isField := strings.Cut(strings.TrimSpace(string(line)), ":")
		switch {
		case name == "" && length > 0:
			return length, nil
		case !isField:
			return 0, errHeader
		case strings.EqualFold(name, "Content-Length"):
			length, _ = strconv.ParseUint(strings.TrimSpace(value), 10, 64) // 0 if it is no number
		}
	}
}
