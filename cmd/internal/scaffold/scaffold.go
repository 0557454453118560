// Package scaffold writes the first rules of a new inlet, and a transcript that they pass.
package scaffold

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
)

// Each folder is named after its inlet.
//
//go:embed tcp echo
var templates embed.FS

// Inlet returns the stack that a name stands for: shop/_tcp for shop.
func Inlet(name string) (string, error) {
	if err := (route.Target{Tenant: route.DefaultTenant, Stack: name}).Validate(); err != nil {
		return "", err
	}
	switch parent, last := path.Split(name); {
	case !strings.HasPrefix(last, "_"):
		return Inlet(name + "/_tcp")
	case parent == "" || last != "_tcp" && last != "_echo":
		return "", fmt.Errorf("%q is no inlet that init can write; give a name such as shop, shop/_tcp or shop/_echo", name)
	}
	return name, nil
}

// Write creates an inlet in dir/OPS and returns its files. It writes nothing into
// a folder that holds anything but hidden files.
func Write(dir, inlet string) (files []string, err error) {
	folder := filepath.Join(dir, "OPS", filepath.FromSlash(inlet))
	entries, _ := os.ReadDir(folder) // any trouble but its absence will stop the copy too
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			return nil, fmt.Errorf("%s is not empty, so nothing was written; choose another name or directory", plain.Line(folder))
		}
	}
	template, err := fs.Sub(templates, strings.TrimPrefix(path.Base(inlet), "_"))
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(folder, template); err != nil {
		return nil, err
	}
	err = fs.WalkDir(template, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, filepath.Join(folder, filepath.FromSlash(name)))
		}
		return err
	})
	return files, err
}
