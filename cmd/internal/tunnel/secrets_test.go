package tunnel

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/txco/txco/tlsmgr"
)

func TestReadToken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	for text, want := range map[string]string{
		"abc":                                "abc",
		"\ufeffabc\r\n":                      "abc",
		"\xff\xfea\x00b\x00\r\x00\n\x00":     "ab",
		"":                                   "",
		"\ufeff\r\n":                         "",
		"# revoked\n":                        "",
		"abc\ndef\n":                         "abc",
		strings.Repeat("a", maxTokenBytes+1): "",
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadToken(file); got != want || (err == nil) != (want != "") {
			t.Errorf("%.20q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestRootsThatWereJoinedMayEachHaveAByteOrderMark(t *testing.T) {
	want, text := x509.NewCertPool(), ""
	for range 2 {
		cert, err := tlsmgr.SelfSigned(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		want.AddCert(cert.Leaf)
		text += "\ufeff" + string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw}))
	}
	file := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadRoots(file); err != nil || !got.Equal(want) {
		t.Errorf("not both roots were read: %v", err)
	}
}

func TestHostsThatStartTogetherMintOneToken(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	var tokens [8]string
	var hosts sync.WaitGroup
	for i := range tokens {
		hosts.Go(func() {
			minted, err := mintedTokens(dir)
			if err != nil {
				t.Error(err)
			}
			tokens[i] = minted.first()
		})
	}
	hosts.Wait()
	for _, got := range tokens {
		if got != tokens[0] {
			t.Fatalf("minted %v", tokens)
		}
	}
	if files, err := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("left %v, %v", files, err)
	}
}
