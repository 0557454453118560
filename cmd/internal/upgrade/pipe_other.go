//go:build !unix

package upgrade

import (
	"errors"
	"os"
)

func inheritable(*os.File) (*os.File, error) { return nil, errors.ErrUnsupported }
