// Package examples holds the built-in inventories, so that gresgen can be tried
// without a GPU. README.md says where each one comes from.
package examples

import (
	"embed"
	"fmt"
	"strings"

	"gresgen/generator/inventory"
	"gresgen/internal/text"
)

//go:embed inventories/*.json
var files embed.FS

// Names lists the built-in inventories.
func Names() []string {
	entries, _ := files.ReadDir("inventories")
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".json")
	}
	return names
}

// Load returns a built-in inventory.
func Load(name string) (*inventory.Inventory, error) {
	file, err := files.Open("inventories/" + name + ".json")
	if err != nil {
		return nil, fmt.Errorf("there is no example %s; choose from %s", text.Quote(name), strings.Join(Names(), ", "))
	}
	defer file.Close()
	return inventory.Read(file)
}
