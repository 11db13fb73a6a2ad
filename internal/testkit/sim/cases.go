package sim

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gresgen/internal/check/cases"
)

// Case is a configuration for a described node, with its correct verdict and what
// real Slurm did with it. Unless it says otherwise, the node is called node1 and
// runs under ConstrainDevices=yes, task/cgroup and select/cons_tres.
type Case struct {
	Name string `json:"name"`
	Why  string `json:"why"`

	// Node is a name for Load. The next fields change that node.
	Node           string   `json:"node"`
	Host           string   `json:"host"`
	Lost           []string `json:"lost"`
	EmptyMIG       []string `json:"empty_mig"`
	EfficiencyCPUs string   `json:"efficiency_cpus"`
	// Symlinks gives the target of each link to create.
	Symlinks map[string]string `json:"symlinks"`

	GresConf   string `json:"gres_conf"`
	NoGresConf bool   `json:"no_gres_conf"`
	// Files are in the same directory as gres.conf.
	Files map[string]string `json:"files"`
	Gres  string            `json:"gres"`
	// Topology and GresTypes replace the true ones. Extra is more lines of slurm.conf.
	Topology  string `json:"topology"`
	GresTypes string `json:"gres_types"`
	Extra     string `json:"extra"`
	// Settings replaces keys of slurm.conf. An empty value removes the key.
	Settings map[string]string `json:"settings"`
	// Cgroup replaces the text of cgroup.conf.
	Cgroup *string `json:"cgroup"`

	// Version is the Slurm release that the verdict is for, if that is not 26.05.
	Version string `json:"version"`
	// Findings are the rules of all findings on the node itself, in order. One of the
	// worst has the text in Says.
	Findings []string `json:"findings"`
	Says     string   `json:"says"`
	// Expect is the worst severity, or "clean" if there are only notes.
	Expect string `json:"expect"`
	// Offline says that the files alone give the same worst severity. With OnlyOffline
	// the findings are those from the files alone, and with OnlyLive an inventory does not show them.
	Offline     bool `json:"offline"`
	OnlyOffline bool `json:"only_offline"`
	OnlyLive    bool `json:"only_live"`

	// Slurm gives the state that the node reached, by version.
	Slurm map[string]string `json:"slurm"`
}

// Cases returns the configurations in package cases.
func Cases() (all []Case) {
	// The pattern is valid.
	names, _ := fs.Glob(cases.Files, "*.json")
	for _, name := range names {
		var some []Case
		decodeFrom(cases.Files, name, &some)
		all = append(all, some...)
	}
	return all
}

// SlurmVersion returns the release that the verdict is for.
func (c Case) SlurmVersion() string { return cmp.Or(c.Version, "26.05") }

// Hardware returns the case's node.
func (c Case) Hardware() *Node {
	node := Load(c.Node)
	node.Host = cmp.Or(c.Host, node.Host)
	node.CPU.Efficiency = c.EfficiencyCPUs
	for i, gpu := range node.GPUs {
		if slices.Contains(c.Lost, gpu.PCI) {
			node.GPUs[i].State = Lost
		}
		if slices.Contains(c.EmptyMIG, gpu.PCI) {
			node.GPUs[i].MIGCapable = true
			node.GPUs[i].MIG = []Slice{}
		}
	}
	if len(node.GPUs) == 0 {
		node.Failures = []Failure{{Function: "nvmlInit_v2", GPU: AnyGPU, Code: DriverNotLoaded}}
	}
	return node
}

// gresName matches the name at the start of each item of Gres=.
var gresName = regexp.MustCompile(`(?:^|,)(\w+):`)

// SlurmConf returns the case's GRES and node lines.
func (c Case) SlurmConf() string {
	var names []string
	for _, match := range gresName.FindAllStringSubmatch(c.Gres, -1) {
		if name := match[1]; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	gresTypes := cmp.Or(c.GresTypes, strings.Join(names, ","))
	nodeLine := "NodeName=node1 " + cmp.Or(c.Topology, Load(c.Node).Topology())
	if c.Gres != "" {
		nodeLine += " Gres=" + c.Gres
	}
	return fmt.Sprintf("GresTypes=%s\n%s\n%s\n", gresTypes, c.Extra, nodeLine)
}

// WriteFiles puts Slurm's files into dir. SlurmConf is the whole slurm.conf before
// Settings change it, and cgroupHost is what cgroup.conf needs on this machine.
func (c Case) WriteFiles(dir, slurmConf, cgroupHost string) error {
	for key, value := range c.Settings {
		line := ""
		if value != "" {
			line = key + "=" + value + "\n"
		}
		slurmConf = regexp.MustCompile(`(?m)^`+key+`=.*\n`).ReplaceAllLiteralString(slurmConf, line)
	}
	cgroup := "ConstrainDevices=yes"
	if c.Cgroup != nil {
		cgroup = *c.Cgroup
	}
	files := map[string]string{"slurm.conf": slurmConf, "cgroup.conf": cgroup + "\n" + cgroupHost}
	if !c.NoGresConf {
		files["gres.conf"] = c.GresConf
	}
	maps.Copy(files, c.Files)
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// WriteSite puts Slurm's files into dir with only the settings that gresgen reads,
// and returns the path of slurm.conf.
func (c Case) WriteSite(dir string) (string, error) {
	const settings = "SelectType=select/cons_tres\nSelectTypeParameters=CR_Core\nTaskPlugin=task/cgroup\n"
	return filepath.Join(dir, "slurm.conf"), c.WriteFiles(dir, settings+c.SlurmConf(), "")
}

// Install writes the case's node below root, as Node.Install does, with its links.
func (c Case) Install(root, library string) error {
	t := &tree{root: root, made: map[string]bool{}}
	for link, target := range c.Symlinks {
		t.link(link, target)
	}
	return cmp.Or(t.err, c.Hardware().Install(root, library))
}

// Topology returns the node's true counts, as a node line gives them.
func (n *Node) Topology() string {
	onlineThreads := len(n.CPU.group(0, 1))
	return fmt.Sprintf("Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d",
		n.CPU.Sockets, n.CPU.CoresPerSocket, onlineThreads)
}
