package sitesync_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"gresgen/internal/change/sitesync"
	"gresgen/internal/policy"
	"gresgen/internal/rollout"
	"gresgen/internal/slurm"
	"gresgen/internal/testkit/sim"
	"gresgen/internal/testkit/sitetest"
)

// site is Slurm's files in memory, which a test syncs again and again.
type site struct {
	t       *testing.T
	files   map[string]string
	version string
	// like is the value of --like.
	like string
}

const etc = "/etc/slurm/"

func newSite(t *testing.T, lines, gresConf string) *site {
	return &site{t: t, version: "24.11", files: map[string]string{
		"slurm.conf":  "SelectType=select/cons_tres\nTaskPlugin=task/cgroup\n" + lines,
		"gres.conf":   gresConf,
		"cgroup.conf": "ConstrainDevices=yes\n",
	}}
}

func newCluster(t *testing.T) *site {
	return &site{t: t, version: "24.11", files: sitetest.ClusterFiles(t)}
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v\n%s", err, s)
	}
}

func (s *site) String() string {
	return s.files["slurm.conf"] + s.files["nodes.conf"] + "\n" + s.files["gres.conf"]
}

func (s *site) load() *slurm.Site {
	s.t.Helper()
	version, err := slurm.ParseVersion(s.version)
	s.must(err)
	files := slurm.Files{}
	for name, content := range s.files {
		files[etc+name] = content
	}
	loaded, err := slurm.Load(files, etc+"slurm.conf", "", version)
	s.must(err)
	return loaded
}

func (s *site) targets(loaded *slurm.Site, nodes []*sim.Node) (targets []slurm.Target) {
	for _, node := range nodes {
		name := loaded.Conf.NodeOfHost(node.Host)
		targets = append(targets, slurm.Target{Name: name, Inv: sitetest.Inventory(s.t, node)})
	}
	return targets
}

// asking takes flags as on a command line.
func asking(t *testing.T, flags string) func(slurm.Target) (policy.Asked, error) {
	t.Helper()
	var changes []policy.Change
	var reason string
	for _, flag := range strings.Split(flags, "--")[1:] {
		name, value, hasValue := strings.Cut(strings.TrimSpace(flag), " ")
		if !hasValue {
			value = "true"
		}
		if name == "reason" {
			reason = value
			continue
		}
		option, _ := policy.Find(name)
		change, err := option.Flag(value)
		if err != nil {
			t.Fatal(err)
		}
		changes = append(changes, change)
	}
	return func(slurm.Target) (policy.Asked, error) {
		asked := policy.Apply(changes...)
		asked.Reason = reason
		return asked, nil
	}
}

func stepsOf(result *sitesync.Result) string {
	return rollout.ByHand(result.Impact)
}

func (s *site) try(flags string, nodes ...*sim.Node) (*sitesync.Result, error) {
	s.t.Helper()
	loaded := s.load()
	return sitesync.Sync(sitesync.Request{
		Site:    loaded,
		Targets: s.targets(loaded, nodes),
		Asked:   asking(s.t, flags),
		Like:    s.like,
	})
}

// sync applies the change, after which a second run must find nothing to do.
func (s *site) sync(flags string, nodes ...*sim.Node) *sitesync.Result {
	s.t.Helper()
	result, err := s.try(flags, nodes...)
	s.must(err)
	for path, content := range result.Files {
		s.files[strings.TrimPrefix(path, etc)] = content
	}
	s.isTrue(flags, nodes...)
	s.isTrue("", nodes...)
	return result
}

func (s *site) isTrue(flags string, nodes ...*sim.Node) {
	s.t.Helper()
	result, err := s.try(flags, nodes...)
	s.must(err)
	for path, content := range result.Files {
		old := s.files[strings.TrimPrefix(path, etc)]
		s.t.Fatalf("sync %s changes files that are true:\n%s\n%s", flags, s, strings.Join(diff(old, content), "\n"))
	}
}

// diff returns the lines that only one of two texts has, each after - or +.
func diff(old, content string) (lines []string) {
	add := func(sign, text, other string) {
		others := strings.Split(other, "\n")
		for _, line := range strings.Split(text, "\n") {
			if i := slices.Index(others, line); i >= 0 {
				others = slices.Delete(others, i, i+1)
			} else {
				lines = append(lines, sign+line)
			}
		}
	}
	add("-", old, content)
	add("+", content, old)
	return lines
}

// changes syncs, and compares the lines that go and come with want: first the node lines, then gres.conf.
func (s *site) changes(flags string, nodes []*sim.Node, want string) *sitesync.Result {
	s.t.Helper()
	before := maps.Clone(s.files)
	result := s.sync(flags, nodes...)
	got := "\n"
	for _, name := range []string{"slurm.conf", "nodes.conf", "gres.conf"} {
		for _, line := range diff(before[name], s.files[name]) {
			got += line + "\n"
		}
	}
	if got != want {
		s.t.Errorf("got:%s\nwant:%s", got, want)
	}
	return result
}

func (s *site) refuses(flags string, node *sim.Node, words string) {
	s.t.Helper()
	if _, err := s.try(flags, node); err == nil || !strings.Contains(err.Error(), words) {
		s.t.Errorf("got %v, want an error with %q", err, words)
	}
}

func only(nodes ...*sim.Node) []*sim.Node { return nodes }
