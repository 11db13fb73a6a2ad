package slurm

import (
	"cmp"
	"strings"
	"sync"

	"gresgen/internal/text/hostlist"
)

// Misspelling is a line that names nodes with a domain or in another letter case, and what they are called in slurm.conf.
type Misspelling struct {
	Line  *GresLine
	Nodes hostlist.Group
}

// MisspellingOf returns the first such line for a node, or nil.
func (s *Site) MisspellingOf(node string) *Misspelling {
	s.Gres.misspellingsOnce.Do(func() { s.Gres.misspellings = s.findMisspellings() })
	return s.Gres.misspellings[node]
}

func (s *Site) findMisspellings() map[string]*Misspelling {
	found := map[string]*Misspelling{}
	byLowerCase := sync.OnceValue(func() map[string]string {
		names := map[string]string{}
		for _, name := range s.Conf.Nodes {
			names[strings.ToLower(name)] = name
		}
		return names
	})
	for _, line := range s.Gres.Lines {
		misspelling := &Misspelling{Line: line}
		for _, written := range line.Nodes {
			if line.Name == "" || s.Conf.Def(written) != nil {
				continue
			}
			short, _, _ := strings.Cut(strings.ToLower(written), ".")
			if meant := cmp.Or(byLowerCase()[strings.ToLower(written)], byLowerCase()[short]); meant != "" {
				misspelling.Nodes = append(misspelling.Nodes, meant)
				found[meant] = cmp.Or(found[meant], misspelling)
			}
		}
	}
	return found
}
