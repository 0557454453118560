//go:build !unix

package daemon

import "os"

// checkWritable can tell only whether dir is there.
func checkWritable(dir string) error {
	_, err := os.Stat(dir)
	return err
}
