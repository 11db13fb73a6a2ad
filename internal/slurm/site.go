package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Site is a cluster's configuration, as one version of Slurm reads it.
type Site struct {
	Version Version
	Conf    *Conf
	Cgroup  *Conf
	Gres    *GresConf
	// Files holds the text of every file that was read.
	Files Files
}

// ConfiglessCache is where a configless slurmd shows the controller's files.
const ConfiglessCache = "/run/slurm/conf"

// FindConf returns the path of slurm.conf, looking where Slurm does.
func FindConf() (string, error) {
	if path := os.Getenv("SLURM_CONF"); path != "" {
		return path, nil
	}
	dirs := []string{"/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/usr/local/etc/slurm", "/opt/slurm/etc", ConfiglessCache}
	for _, dir := range dirs {
		if _, err := os.Stat(dir + "/slurm.conf"); err == nil {
			return dir + "/slurm.conf", nil
		}
	}
	return "", fmt.Errorf("no slurm.conf in %s; give --slurm-conf or set SLURM_CONF", strings.Join(dirs, ", "))
}

// Load reads a site. An empty gresConf means the file beside slurm.conf.
func Load(files Files, slurmConf, gresConf string, version Version) (site *Site, err error) {
	dir := filepath.Dir(slurmConf)
	site = &Site{Version: version, Files: files, Cgroup: &Conf{Path: filepath.Join(dir, "cgroup.conf")}}
	if site.Conf, err = readConf(&reader{files: files, dir: dir}, slurmConf, version); err != nil {
		return nil, err
	}
	other := reader{files: files, dir: dir, skipWildcards: site.Conf.Get("DebugFlags").Has("GLOB_SILENCE")}
	if site.Gres, err = readGresConf(new(other), cmp.Or(gresConf, filepath.Join(dir, "gres.conf")), version); err != nil {
		return nil, err
	}
	if _, err := files.read(site.Cgroup.Path); errors.Is(err, fs.ErrNotExist) {
		return site, nil
	}
	site.Cgroup, err = readConf(&other, site.Cgroup.Path, version)
	return site, err
}

// GresTypes returns the names in GresTypes=.
func (s *Site) GresTypes() []string {
	var names []string
	for name := range strings.SplitSeq(s.Conf.Get("GresTypes").Value, ",") {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Dynamic reports whether nodes may join that slurm.conf does not list.
func (s *Site) Dynamic() bool { return s.Conf.Get("MaxNodeCount").Value != "" }

// ExpectsNVIDIA reports whether the files count on NVIDIA's GPUs in a node.
func (s *Site) ExpectsNVIDIA(node string) bool {
	lines := s.Gres.For(node)
	if detector, _ := DetectorOf(lines, s.Version); s.Conf.Def(node) != nil && detector.NVIDIA() && detector != DetectFull {
		gres, _ := ParseGres(s.Conf.Def(node).Gres.Value)
		return gres.Of(GPU).Total() > 0
	}
	return slices.ContainsFunc(lines, func(l *GresLine) bool { return strings.Contains(l.FileList, "/dev/nvidia") })
}
