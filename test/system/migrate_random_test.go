//go:build system

package system_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"gresgen/internal/testkit/expect"
	"gresgen/internal/testkit/sim"
	"gresgen/test/cluster"
)

var migratedSites = flag.Int("migrated", 10, "random AutoDetect sites to migrate under each Slurm")

// holding is what slurmd holds of one device, in terms that do not depend on how its files are spelled.
type holding struct {
	Index       int
	Type, Cores string
	// Flags are those about the environment.
	Flags []string
	// Links is keyed by the UUID of the device that Slurm has at that column.
	Links  map[string]string
	Shares string
}

var (
	heldLine  = regexp.MustCompile(`Gres Name=(gpu|mps|shard) .*`)
	heldField = regexp.MustCompile(`(\w+)=(\S+)`)
	envFlag   = regexp.MustCompile(`ENV_(NVML|RSMI|ONEAPI|OPENCL)`)
)

// stableTargets returns where each link in /dev/gresgen leads.
func stableTargets(m *cluster.Machine) map[string]string {
	targets := map[string]string{}
	const script = `set -- /dev/gresgen/gpu*; echo "$@"; realpath "$@"`
	links, files, _ := strings.Cut(m.Try("sh", "-c", script).Stdout, "\n")
	for i, file := range strings.Fields(files) {
		targets[strings.Fields(links)[i]] = file
	}
	return targets
}

// holdings returns what `slurmd -G` prints, by the devices' UUIDs.
func holdings(t *testing.T, m *cluster.Machine) map[string]holding {
	result := m.Try("slurmd", "-G")
	targets := stableTargets(m)
	var order []string
	fieldsOf := map[string]map[string]string{}
	sharesOf := map[string]string{}
	for _, line := range heldLine.FindAllString(result.Stdout+result.Stderr, -1) {
		fields := map[string]string{}
		for _, match := range heldField.FindAllStringSubmatch(line, -1) {
			fields[match[1]] = strings.TrimPrefix(match[2], "(null)")
		}
		if fields["Count"] == "0" {
			continue
		}
		var files []string
		for file := range strings.SplitSeq(fields["File"], ",") {
			files = append(files, cmp.Or(targets[file], path.Clean(file)))
		}
		uuid := deviceOf(t, m, slices.Sorted(slices.Values(files))).UUID
		if fields["Name"] == "gpu" {
			order = append(order, uuid)
			fieldsOf[uuid] = fields
		} else {
			sharesOf[uuid] = fields["Name"] + ":" + fields["Count"]
		}
	}
	all := map[string]holding{}
	for index, uuid := range order {
		fields := fieldsOf[uuid]
		held := holding{Index: index, Type: fields["Type"], Shares: sharesOf[uuid], Links: map[string]string{}}
		held.Flags = envFlag.FindAllString(fields["Flags"], -1)
		if !namesAllCores(m, fields["Cores"]) {
			held.Cores = fields["Cores"]
		}
		for column, links := range strings.Split(fields["Links"], ",") {
			if count, _ := strconv.Atoi(links); count > 0 && column < len(order) {
				held.Links[order[column]] = links
			}
		}
		all[uuid] = held
	}
	return all
}

func namesAllCores(m *cluster.Machine, cores string) bool {
	return cores == fmt.Sprint("0-", m.Node.CPU.Sockets*m.Node.CPU.CoresPerSocket-1)
}

// migrateAndCompare fails unless slurmd holds the same after a migration, or stderr says what changes.
func migrateAndCompare(t *testing.T, m *cluster.Machine, flags ...string) (stderr string) {
	t.Helper()
	before := holdings(t, m)
	site := m.Read("etc/slurm.conf") + m.Read("etc/gres.conf")
	result := m.Try(append([]string{"gresgen", "migrate", "--output", "/etc/slurm/gres.conf"}, flags...)...)
	if result.Status != 0 {
		t.Fatalf("migrate %q: %s\n%s", flags, result, site)
	}
	defer func() {
		if t.Failed() {
			t.Logf("migrate %q: %s\n%s\nbecame:\n%s", flags, result, site, m.Read("etc/gres.conf"))
		}
	}()
	m.Run("gresgen", "link")
	after := holdings(t, m)
	expect.Equal(t, "the devices", slices.Sorted(maps.Keys(after)), slices.Sorted(maps.Keys(before)))
	for uuid, old := range before {
		expect.Equal(t, "what slurmd holds of "+uuid, after[uuid], withAnnouncedChanges(old, after[uuid], result.Stderr))
	}
	if state := m.Start(); state != cluster.Idle {
		t.Errorf("the node is %s:\n%s", state, m.Logs())
	}
	again := m.Run(append([]string{"gresgen", "migrate", "--output", "/etc/slurm/gres.conf"}, flags...)...)
	expect.Equal(t, "migrating again", again, "unchanged /etc/slurm/gres.conf\n")
	return result.Stderr
}

func withAnnouncedChanges(old, fresh holding, stderr string) holding {
	says := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(stderr) }
	if says(fmt.Sprintf(`renumbered \(.*\b%d becomes %d\b`, old.Index, fresh.Index)) {
		old.Index = fresh.Index
	}
	if says(`Cores=`+old.Cores+` (is widened to|becomes) (all cores|Cores=`+fresh.Cores+`)`) ||
		fresh.Cores == "" && says(`Cores= is left out`) || old.Cores == "" && says(`Cores= is added`) {
		old.Cores = fresh.Cores
	}
	if says(`Links= (is added|changes)|is dropped: Links=|they are dropped`) {
		old.Links = fresh.Links
	}
	if says(`other devices now get the remainder`) {
		old.Shares = fresh.Shares
	}
	if says(`Flags=\S* becomes`) {
		old.Flags = fresh.Flags
	}
	return old
}

// autoDetectSite makes the files of a random site that is on AutoDetect.
type autoDetectSite struct {
	m     *cluster.Machine
	r     *rand.Rand
	names []string
	gres  []string
	lines []string
}

func (s *autoDetectSite) oneIn(n int) bool { return s.r.IntN(n) == 0 }

func (s *autoDetectSite) addLine(line string) { s.lines = append(s.lines, line) }

// addGPUs offers all or most of what AutoDetect finds, with or without types and lines.
func (s *autoDetectSite) addGPUs() (count int) {
	entries := strings.Split(detectedGres(s.m), ",")
	s.r.Shuffle(len(entries), func(i, k int) { entries[i], entries[k] = entries[k], entries[i] })
	isTyped := !s.oneIn(4)
	dropsVendor := s.oneIn(2)
	for _, entry := range entries {
		fields := strings.Split(entry, ":")
		amount, _ := strconv.Atoi(fields[2])
		if amount > 1 && s.oneIn(8) {
			amount--
		}
		count += amount
		typ := fields[1]
		if dropsVendor {
			typ = strings.TrimPrefix(strings.TrimPrefix(typ, "nvidia_"), "tesla_")
		}
		s.gres = append(s.gres, fmt.Sprintf("gpu:%s:%d", typ, amount))
	}
	switch {
	case !isTyped:
		s.gres = []string{fmt.Sprint("gpu:", count)}
	case s.oneIn(4):
		for _, entry := range s.gres {
			fields := strings.Split(entry, ":")
			s.addLine("Name=gpu Type=" + fields[1] + " Count=" + fields[2] + " Flags=nvidia_gpu_env,opencl_env")
		}
	}
	return count
}

// addOwnLines gives each GPU a line under a type of the site's own, which Slurm then uses as it is written.
func (s *autoDetectSite) addOwnLines() {
	gpus := s.m.Node.GPUs
	claimsLinks := s.oneIn(2)
	for i, gpu := range gpus {
		line := fmt.Sprintf("Name=gpu Type=card%d File=%s", i, gpu.File())
		if claimsLinks {
			row := slices.Repeat([]string{"2"}, len(gpus))
			row[i] = "-1"
			line += " Links=" + strings.Join(row, ",")
		}
		s.addLine(line)
		s.gres = append(s.gres, fmt.Sprintf("gpu:card%d:1", i))
	}
}

// addShares gives a total, which may not divide evenly, or else a line to each of the files.
func (s *autoDetectSite) addShares(gpus int, files []string) {
	name := []string{"mps", "shard"}[s.r.IntN(2)]
	total := gpus*100 + s.r.IntN(gpus)
	switch {
	case len(files) == gpus && s.oneIn(2):
		total = 0
		for _, file := range files {
			count := 100 + s.r.IntN(3)
			total += count
			s.addLine(fmt.Sprintf("Name=%s File=%s Count=%d", name, file, count))
		}
	case s.oneIn(2):
		s.addLine(fmt.Sprintf("Name=%s Count=%d", name, total))
	}
	s.names = append(s.names, name)
	s.gres = append(s.gres, fmt.Sprint(name, ":", total))
}

// sockets returns the node line's counts, and the setting that they need.
func (s *autoDetectSite) sockets() (counts, setting string) {
	cpu := s.m.Node.CPU
	inGroups := func(perSocket int) string {
		threads := regexp.MustCompile(`ThreadsPerCore=\d+`).FindString(s.m.Node.Topology())
		sockets := cpu.Sockets * perSocket
		return fmt.Sprintf("Sockets=%d CoresPerSocket=%d %s", sockets, cpu.CoresPerSocket/perSocket, threads)
	}
	switch s.r.IntN(4) {
	case 0:
		return inGroups(cpu.NUMAPerSocket), "SlurmdParameters=numa_node_as_socket\n"
	case 1:
		return inGroups(cpu.L3PerSocket), "SlurmdParameters=l3cache_as_socket\n"
	}
	return s.m.Node.Topology(), ""
}

// avoidAutoDetectsFaults changes the hardware on which AutoDetect does not find the real devices.
func avoidAutoDetectsFaults(m *cluster.Machine) {
	// It offers a GPU whole, or stops, if the GPU's only slice comes after a gap in the MIG indexes.
	for _, gpu := range m.Node.GPUs {
		if len(gpu.MIG) == 1 {
			gpu.MIG[0].Index = nil
		}
	}
	// It loses cores or GPUs if offline CPUs leave gaps in the CPU numbers.
	if m.Node.CPU.Numbering == "adjacent" {
		m.Node.CPU.Offline = ""
	}
	m.Reboot(m.Node)
}

func configureRandomSite(m *cluster.Machine, r *rand.Rand) {
	s := &autoDetectSite{m: m, r: r, names: []string{"gpu"}}
	hasSlices := len(m.Node.DeviceFiles()) > len(m.Node.GPUs)
	gpus := len(m.Node.GPUs)
	if !hasSlices && s.oneIn(5) {
		s.addOwnLines()
	} else {
		gpus = s.addGPUs()
	}
	switch {
	case s.oneIn(2):
	case !hasSlices:
		s.addShares(gpus, m.Node.DeviceFiles())
	// With shares, 22.05 counts each of a slice's files as a GPU.
	case m.Version != "22.05":
		s.addShares(gpus, nil)
	}

	counts, settings := s.sockets()
	detector := "nvml"
	if s.oneIn(4) && !hasSlices && m.Version >= "24.11" {
		detector = "nvidia"
	}
	nodes := "node1"
	if s.oneIn(2) {
		nodes = "node[1-2] NodeAddr=127.0.0.1,127.0.0.2"
	}
	lines := append([]string{"AutoDetect=" + detector}, s.lines...)
	if s.oneIn(3) {
		for i := range lines {
			lines[i] = "NodeName=" + strings.Fields(nodes)[0] + " " + lines[i]
		}
	}
	settings += "GresTypes=" + strings.Join(s.names, ",") + "\n"
	nodeLine := fmt.Sprintf("NodeName=%s %s Gres=%s", nodes, counts, strings.Join(s.gres, ","))
	m.Configure(settings+nodeLine, strings.Join(lines, "\n")+"\n")
}

func TestMigrationKeepsWhatSlurmHoldsOrSaysWhatChanges(t *testing.T) {
	t.Parallel()
	var migrated, refused atomic.Int32
	t.Cleanup(func() {
		t.Logf("%d sites were migrated, and %d did not match their hardware", migrated.Load(), refused.Load())
		if migrated.Load() <= refused.Load() {
			t.Error("too few sites were migrated to show anything")
		}
	})
	onRandomNodes(t, *migratedSites, func(t *testing.T, m *cluster.Machine, _ sim.Policy, r *rand.Rand) {
		avoidAutoDetectsFaults(m)
		configureRandomSite(m, r)
		const exitHardware = 3
		if result := m.Try("gresgen", "migrate"); result.Status == exitHardware {
			refused.Add(1)
			if m.Start() == cluster.Idle {
				t.Errorf("a working site is refused: %s\n%s", result, m.Read("etc/slurm.conf"))
			}
			return
		}
		const stable = "--device-names=stable"
		forms := [][]string{nil, nil, {"--keep-nvml"}, {stable}, {"--keep-nvml", stable}}
		migrateAndCompare(t, m, forms[r.IntN(len(forms))]...)
		migrated.Add(1)
	})
}

func TestMigrationKeepsEachTypesShards(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "pascal-and-volta", func(t *testing.T, m *cluster.Machine) {
		m.MustStart("GresTypes=gpu,shard\nNodeName=node1 "+m.Node.Topology()+" Gres=gpu:v100:1,gpu:titan:2,shard:10",
			"AutoDetect=nvml\n")
		if stderr := migrateAndCompare(t, m); strings.Contains(stderr, "remainder") {
			t.Errorf("a shard has moved:\n%s", stderr)
		}
	})
}

func TestMigrationKeepsCoresThatSpanSeveralL3Sockets(t *testing.T) {
	t.Parallel()
	onEachSlurm(t, "dgx-a100", func(t *testing.T, m *cluster.Machine) {
		m.Configure("SlurmdParameters=l3cache_as_socket\nGresTypes=gpu\n"+
			"NodeName=node1 Sockets=32 CoresPerSocket=4 ThreadsPerCore=2 Gres=gpu:a100:8", "AutoDetect=nvml\n")
		// From 25.11 Slurm refuses such a Cores=, also from AutoDetect.
		isValid := m.Start() == cluster.Idle
		expect.Equal(t, "whether AutoDetect's Cores= is valid", isValid, m.Version < "25.11")
		stderr := migrateAndCompare(t, m)
		expect.Equal(t, "whether Cores= is kept", !strings.Contains(stderr, "is widened"), isValid)
	})
}
