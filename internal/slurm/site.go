package slurm

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gresgen/internal/gpu/devfile"
	"gresgen/internal/text"
	"gresgen/internal/text/hostlist"
)

// Site is a cluster's configuration, as one version of Slurm reads it.
type Site struct {
	Version Version
	Conf    *Conf
	Cgroup  *Conf
	Gres    *GresConf
	// GresTypes are the names in GresTypes=, each once.
	GresTypes []string
	// Files holds the text of every file that was read.
	Files Files
	// IsCopy says that LoadCopy has read it.
	IsCopy bool
}

// SpellingOf returns a GRES name as GresTypes= has it, or unchanged if it is not there.
// slurmd matches a line's name in any letter case, but the controller only in this one.
func (s *Site) SpellingOf(name string) string {
	i := slices.IndexFunc(s.GresTypes, func(known string) bool { return strings.EqualFold(known, name) })
	if i < 0 || slices.Contains(s.GresTypes, name) {
		return name
	}
	return s.GresTypes[i]
}

// ConfiglessCache is where a configless slurmd shows the controller's files.
const ConfiglessCache = "/run/slurm/conf"

// Load reads a site. An empty gresConf means the file beside slurm.conf, which
// Slurm treats as empty if it does not exist.
func Load(files Files, slurmConf, gresConf string, version Version) (*Site, error) {
	return load(files, slurmConf, gresConf, version, false)
}

// LoadCopy is Load for files that Slurm may not read where they are, such as a git checkout.
func LoadCopy(slurmConf, gresConf string, version Version) (*Site, error) {
	return load(Files{}, slurmConf, gresConf, version, true)
}

func load(files Files, slurmConf, gresConf string, version Version, isCopy bool) (*Site, error) {
	dir := filepath.Dir(slurmConf)
	conf, err := readConf(&reader{files: files, dir: dir, version: version, isCopy: isCopy}, slurmConf)
	if err != nil {
		return nil, err
	}
	site := &Site{Version: version, Files: files, Conf: conf, IsCopy: isCopy}
	for name := range strings.SplitSeq(conf.Get("GresTypes").Value, ",") {
		if name != "" && !slices.Contains(site.GresTypes, name) {
			site.GresTypes = append(site.GresTypes, name)
		}
	}
	newReader := func() *reader {
		silent := conf.Get("DebugFlags").Has("GLOB_SILENCE")
		return &reader{files: files, dir: dir, version: version, isCopy: isCopy, silencesWildcards: silent}
	}
	isMissing := func(path string) bool {
		_, err := files.read(path)
		return errors.Is(err, fs.ErrNotExist)
	}

	gresPath := cmp.Or(gresConf, filepath.Join(dir, "gres.conf"))
	if gresConf == "" && isMissing(gresPath) {
		site.Gres = &GresConf{Reading: Reading{Paths: []string{gresPath}}, Path: gresPath, Missing: true}
	} else if site.Gres, err = readGresConf(newReader(), gresPath); err != nil {
		return nil, err
	}

	cgroupPath := filepath.Join(dir, "cgroup.conf")
	if isMissing(cgroupPath) {
		site.Cgroup = &Conf{Path: cgroupPath}
	} else if site.Cgroup, err = readConf(newReader(), cgroupPath); err != nil {
		return nil, err
	}
	return site, nil
}

// With returns the site as it would be with other text in some of its files.
func (s *Site) With(changed Files) (*Site, error) {
	files := maps.Clone(s.Files)
	maps.Copy(files, changed)
	gresConf := s.Gres.Path
	if s.Gres.Missing {
		gresConf = ""
	}
	return load(files, s.Conf.Path, gresConf, s.Version, s.IsCopy)
}

// SyntaxErrors returns what stops Slurm from reading any of the files.
func (s *Site) SyntaxErrors() []SyntaxError {
	return slices.Concat(s.Conf.Errors, s.Gres.Errors, s.Cgroup.Errors)
}

// Dynamic reports whether nodes may join that slurm.conf does not list.
func (s *Site) Dynamic() bool { return s.Conf.Get("MaxNodeCount").Value != "" }

// ConstrainsDevices reports whether cgroup.conf asks for jobs to be confined to their devices.
func (s *Site) ConstrainsDevices() bool {
	yes, _ := s.Cgroup.Get("ConstrainDevices").Bool()
	return yes
}

// DetectorOf returns the AutoDetect= value in force on a node.
func (s *Site) DetectorOf(node string) Detector {
	detector, _ := DetectorOf(s.Gres.For(node), s.Version)
	return detector
}

// ExpectsNVIDIA reports whether the files count on NVIDIA's GPUs in a node.
func (s *Site) ExpectsNVIDIA(node string) bool {
	def := s.Conf.Def(node)
	if def != nil && def.Offers.Of(GPU).Total() == 0 {
		return false
	}
	// A mixed site may have AutoDetect=nvml for all, and lines for its other nodes.
	if detector := s.DetectorOf(node); def != nil && detector.NVIDIA() && detector != DetectFull && !s.HasOtherVendors(node) {
		return true
	}
	isNVIDIA := func(file string) bool { return devfile.IsNVIDIA(path.Clean(file)) }
	return slices.ContainsFunc(s.Gres.For(node), func(line *GresLine) bool {
		return slices.ContainsFunc(line.Files, isNVIDIA)
	})
}

// HasOtherVendors reports whether the files give a node GPUs that are not NVIDIA's.
func (s *Site) HasOtherVendors(node string) bool {
	detector := s.DetectorOf(node)
	return detector.On() && !detector.NVIDIA() || slices.ContainsFunc(s.Gres.For(node), func(line *GresLine) bool {
		return !line.Global() && line.isOtherVendors()
	})
}

// GPUNodesBesides returns the nodes that slurm.conf gives NVIDIA's GPUs, as far as
// the files tell, and that are not among the targets.
func (s *Site) GPUNodesBesides(targets []Target) []string {
	covered := hostlist.Set(NamesOf(targets))
	var others []string
	for _, name := range s.Conf.Nodes {
		if !covered[name] && s.Conf.Def(name).Offers.Of(GPU).Total() > 0 && !s.HasOtherVendors(name) {
			others = append(others, name)
		}
	}
	return others
}

// HasUnverifiableFiles reports whether a node's gpu lines may name links that only the node itself can follow.
func (s *Site) HasUnverifiableFiles(target Target) bool {
	isUnknown := func(file string) bool {
		return !devfile.IsNVIDIA(path.Clean(file)) && !devfile.IsOtherVendors(path.Clean(file))
	}
	return target.Lookup == nil && slices.ContainsFunc(s.Gres.For(target.Name), func(line *GresLine) bool {
		return line.Is(GPU) && slices.ContainsFunc(line.Files, isUnknown)
	})
}

// HasSlurmdbd reports whether the site keeps its accounting in a database.
func (s *Site) HasSlurmdbd() bool {
	return strings.TrimPrefix(s.Conf.Get("AccountingStorageType").Value, "accounting_storage/") == "slurmdbd"
}

// Confines reports whether jobs really are confined to their devices.
func (s *Site) Confines() bool {
	return s.ConstrainsDevices() && s.Conf.Get("TaskPlugin").Has("cgroup")
}

// HasTopology reports whether the site describes its network, in which a new node needs a place.
func (s *Site) HasTopology() bool {
	plugin := s.Conf.Get("TopologyPlugin")
	_, err := os.Stat(filepath.Join(filepath.Dir(s.Conf.Path), "topology.yaml"))
	return plugin.Has("tree") || plugin.Has("block") || err == nil
}

// RestartOrder is the only order of restarts after which the controller has the right type
// for each GPU. It keeps what the first slurmd to register with it says, and a slurmd
// that is still running with the old files registers within seconds.
const RestartOrder = "stop slurmd, restart slurmctld, start slurmd, and run `gresgen verify`"

// IsConfigless reports whether the nodes get their files from the controller.
func (s *Site) IsConfigless() bool { return s.Conf.Get("SlurmctldParameters").Has("enable_configless") }

// CommandToForgetTypes returns a shell command for a node, under a release that has RestoresGPUTypes. Such
// a controller renews the types only when their number changes, so the node registers once without any.
func (s *Site) CommandToForgetTypes(slurmdUnit string) string {
	dir, _ := filepath.Abs(filepath.Dir(s.Conf.Path))
	if s.IsConfigless() {
		dir = ConfiglessCache
	}
	unit := text.ShellWord(slurmdUnit)
	return `copy=$(mktemp -d) && cp -RL ` + text.ShellWord(dir+"/.") + ` $copy && : >$copy/gres.conf && ` +
		"systemctl stop " + unit + ` && timeout 5 slurmd -D -f $copy/slurm.conf 2>/dev/null; rm -r $copy; ` +
		"systemctl start " + unit
}

// CommandForOwnLines returns the command with which a node replaces gres.conf with its own explicit lines.
func (s *Site) CommandForOwnLines() string {
	return "gresgen --output " + text.ShellWord(s.Gres.Path) + " --force"
}
