package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/testkit/expect"
)

func TestTheArchitecturePageMatchesTheFoldersAndImportsPointDown(t *testing.T) {
	_, rest, _ := strings.Cut(read(t, "../../docs/architecture.md"), "<!-- layers -->")
	list, _, _ := strings.Cut(rest, "<!-- end of layers -->")
	var layers []string
	for _, match := range regexp.MustCompile("(?m)^- `(\\w+)`:").FindAllStringSubmatch(list, -1) {
		layers = append(layers, match[1])
	}
	entries, err := os.ReadDir("../../internal")
	expect.NoError(t, err)
	var folders []string
	for _, entry := range entries {
		folders = append(folders, entry.Name())
	}
	expect.Equal(t, "the folders", folders, slices.Sorted(slices.Values(append([]string{"testkit"}, layers...))))

	imports, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{join .Imports \" \"}}", "gresgen/internal/...").Output()
	expect.NoError(t, err)
	layerOf := func(path string) int {
		folder, _, _ := strings.Cut(strings.TrimPrefix(path, "gresgen/internal/"), "/")
		return slices.Index(layers, folder)
	}
	for line := range strings.Lines(string(imports)) {
		paths := strings.Fields(line)
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, "gresgen/internal/") && layerOf(imported) < layerOf(paths[0]) {
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			}
		}
	}
}
