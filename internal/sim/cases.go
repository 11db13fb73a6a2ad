package sim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Case is a configuration for a described node, with its correct verdict and what
// real Slurm did with it under ConstrainDevices=yes and select/cons_tres.
type Case struct {
	Name string `json:"name"`
	Node string `json:"node"`
	// Expect is the worst finding on Slurm 26.05: error, warning, or clean,
	// which allows notes. Rule is the one that must give it.
	Expect string `json:"expect"`
	Rule   string `json:"rule"`
	Why    string `json:"why"`

	GresConf string `json:"gres_conf"`
	// Files are in the same directory as gres.conf.
	Files map[string]string `json:"files"`
	Gres  string            `json:"gres"`
	// Topology and GresTypes replace the true ones. Extra is one more line.
	Topology  string `json:"topology"`
	GresTypes string `json:"gres_types"`
	Extra     string `json:"extra"`
	// Slurm gives the state that the node reached, by version.
	Slurm map[string]string `json:"slurm"`
}

// Cases returns the configurations in cases.json.
func Cases() []Case {
	var cases []Case
	decode("cases.json", &cases)
	return cases
}

// gresName matches the name at the start of each item of Gres=.
var gresName = regexp.MustCompile(`(?:^|,)(\w+):`)

// SlurmConf returns the case's lines of slurm.conf.
func (c Case) SlurmConf() string {
	var names []string
	for _, match := range gresName.FindAllStringSubmatch(c.Gres, -1) {
		if name := match[1]; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	gresTypes := cmp.Or(c.GresTypes, strings.Join(names, ","))
	topology := cmp.Or(c.Topology, Load(c.Node).Topology())
	return fmt.Sprintf("GresTypes=%s\n%s\nNodeName=node1 %s Gres=%s\n", gresTypes, c.Extra, topology, c.Gres)
}

// Topology returns the node's true counts, as a node line gives them.
func (n *Node) Topology() string {
	onlineThreads := len(n.CPU.group(0, 1))
	return fmt.Sprintf("Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d",
		n.CPU.Sockets, n.CPU.CoresPerSocket, onlineThreads)
}
