package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Site is a cluster of simulated nodes, with Slurm's files as an admin might keep them.
type Site struct {
	// Lines are slurm.conf's GRES settings, and its node lines or an Include of NodesConf.
	Lines, NodesConf, GresConf string
	Groups                     []*Group
}

// Group is the nodes of a site that are identical.
type Group struct {
	Hosts    []string
	Hardware *Node
	// Detects says that the nodes are on AutoDetect.
	Detects bool
	// Fenced is the address of a GPU that the site hides from jobs, or "".
	Fenced string

	list string
}

// siteStyle is the habits of one admin.
type siteStyle struct {
	r *rand.Rand
	// names gives the type of each model. It is nil if the site has no types.
	names map[string]string
	// sliceName puts a type and a profile together.
	sliceName string
	share     string
	detects   bool
}

// siteNames are ways to name the models that Random uses, in their order.
var siteNames = [][]string{
	{"a100-sxm4", "a100-pcie", "h100", "v100", "t4", "t400", "l40s", "titan_x", "k10"},
	{"A100_SXM", "A100_PCIE", "H100_80GB", "V100", "T4", "T400", "L40S", "TITANX", "K10"},
	{
		"nvidia_a100-sxm4-40gb", "nvidia_a100-pcie-40gb", "nvidia_h100_80gb_hbm3", "tesla_v100-sxm2-32gb",
		"tesla_t4", "nvidia_t400_4gb", "nvidia_l40s", "nvidia_titan_x", "tesla_k10.g2.8gb",
	},
}

// RandomSite generates a site whose files are true of its nodes. Each group has at least three.
func RandomSite(r *rand.Rand) *Site {
	style := randomStyle(r)
	site := &Site{}
	nodeLines := "NodeName=DEFAULT RealMemory=4000 Weight=10\nNodeName=cpu[1-4] CPUs=4\n"
	if style.detects {
		site.GresConf = "AutoDetect=nvml\n"
	}
	for i := range 1 + r.IntN(3) {
		group := style.randomGroup([]string{"gpu", "rack2-n", "x"}[i])
		site.Groups = append(site.Groups, group)
		gres, lines := style.gresOf(group)
		nodeLines += style.nodeLine(group, i, gres)
		site.GresConf += pick(r, "", "\n", "\n# "+group.list+", bought in May\n")
		for _, line := range lines {
			site.GresConf += "NodeName=" + group.list + " " + line + "\n"
		}
	}
	site.Lines = "GresTypes=gpu,excluded,vram," + style.share + "\n"
	if oneIn(r, 2) {
		site.Lines += nodeLines
	} else {
		site.Lines += "Include /etc/slurm/nodes.conf\n"
		site.NodesConf = savedAs(r, nodeLines)
	}
	site.GresConf = savedAs(r, site.GresConf)
	return site
}

// savedAs gives a file the line ends of one editor or another.
func savedAs(r *rand.Rand, content string) string {
	switch r.IntN(6) {
	case 0:
		return strings.ReplaceAll(content, "\n", "\r\n")
	case 1:
		return strings.TrimSuffix(content, "\n")
	}
	return content
}

func randomStyle(r *rand.Rand) siteStyle {
	style := siteStyle{
		r:         r,
		sliceName: pick(r, "%s_%s", "%s-%s"),
		share:     pick(r, "shard", "mps"),
		detects:   oneIn(r, 4),
	}
	if !oneIn(r, 6) {
		style.names = map[string]string{}
		for i, name := range pick(r, siteNames...) {
			style.names[models[i].Name] = name
		}
	}
	return style
}

func (s siteStyle) randomGroup(prefix string) *Group {
	node := Random(s.r)
	node.GPUs = node.GPUs[:min(len(node.GPUs), 8)]
	for i := range node.GPUs {
		node.GPUs[i].DisplayActive = false
		// A site without types cannot tell models or slices apart.
		if s.names == nil {
			node.GPUs[i].setModel(node.GPUs[0])
		}
	}
	node.dropLinksToNowhere()
	group := &Group{Hardware: node, Detects: s.detects && !oneIn(s.r, 3)}
	if group.Detects {
		s.fitAutoDetect(node)
	}
	if last := node.GPUs[len(node.GPUs)-1]; !group.Detects && len(node.GPUs) > 2 && last.MIG == nil && oneIn(s.r, 4) {
		group.Fenced = last.PCI
	}
	number := pick(s.r, "%d", "%03d")
	first := pick(s.r, 1, 8)
	last := first + 2 + s.r.IntN(4)
	for n := first; n <= last; n++ {
		group.Hosts = append(group.Hosts, prefix+fmt.Sprintf(number, n))
	}
	group.list = fmt.Sprintf("%s["+number+"-"+number+"]", prefix, first, last)
	return group
}

// fitAutoDetect keeps to hardware on which AutoDetect works in every release, under the site's names.
func (s siteStyle) fitAutoDetect(node *Node) {
	node.CPU.Offline = ""
	for i := range node.GPUs {
		gpu := &node.GPUs[i]
		gpu.setModel(pick(s.r, models[3], models[6]))
		if s.names == nil {
			gpu.setModel(node.GPUs[0])
		}
		socket := node.CPU.SocketOf(gpu.CPUs)
		gpu.CPUs = formatList(node.CPU.group(max(socket, 0)*node.CPU.CoresPerSocket, node.CPU.CoresPerSocket))
	}
}

func (s siteStyle) typeOf(d Device) string {
	name := s.names[d.GPU.Name]
	if d.isSlice() {
		return fmt.Sprintf(s.sliceName, name, d.Profile)
	}
	return name
}

// gresOf returns a group's Gres=, and its lines without NodeName=.
func (s siteStyle) gresOf(group *Group) (gres string, lines []string) {
	var types []string
	byType := map[string][]Device{}
	var fences []string
	for _, d := range group.Hardware.Devices() {
		typ := s.typeOf(d)
		if d.GPU.PCI == group.Fenced {
			fences = append(fences, "Name=excluded File="+d.Files[0]+" Flags=explicit")
			continue
		}
		if byType[typ] == nil {
			types = append(types, typ)
		}
		byType[typ] = append(byType[typ], d)
	}
	var entries []string
	var devices []Device
	for _, typ := range types {
		entries = append(entries, strings.Replace(fmt.Sprintf("gpu:%s:%d", typ, len(byType[typ])), "::", ":", 1))
		devices = append(devices, byType[typ]...)
	}

	switch {
	case group.Detects:
		lines = pick(s.r, nil, []string{"AutoDetect=nvml"})
	case s.detects:
		lines = append([]string{"AutoDetect=off"}, s.gpuLines(group.Hardware, devices)...)
	default:
		lines = s.gpuLines(group.Hardware, devices)
	}
	canShare := !slices.ContainsFunc(devices, func(d Device) bool { return d.isSlice() || d.GPU.CUDACores < 5000 })
	if canShare && oneIn(s.r, 2) {
		entries = append(entries, fmt.Sprintf("%s:%d", s.share, 100*len(devices)))
		lines = append(lines, s.shareLines(group, devices)...)
	}
	if len(fences) > 0 {
		entries = append(entries, "excluded:1")
	}
	if oneIn(s.r, 5) {
		entries = append(entries, "vram:no_consume:2G")
		lines = append(lines, "Name=vram Count=2G Flags=CountOnly")
	}
	return strings.Join(entries, ","), append(lines, fences...)
}

func (s siteStyle) shareLines(group *Group, devices []Device) (lines []string) {
	switch {
	case group.Detects, oneIn(s.r, 4):
		return nil
	case oneIn(s.r, 2):
		return []string{fmt.Sprintf("Name=%s Count=%d", s.share, 100*len(devices))}
	}
	for _, d := range devices {
		lines = append(lines, "Name="+s.share+" Count=100 File="+d.Files[0])
	}
	return lines
}

// gpuLines takes the devices in the order in which Slurm numbers them.
func (s siteStyle) gpuLines(node *Node, devices []Device) (lines []string) {
	withCores := !oneIn(s.r, 3)
	withLinks := withCores && oneIn(s.r, 2)
	withAddresses := oneIn(s.r, 4)
	withLists := !withLinks && !withAddresses && oneIn(s.r, 2)
	flags := pick(s.r, "", "", " Flags=nvidia_gpu_env", " Flags=nvidia_gpu_env,opencl_env")
	keysOf := func(d Device) string {
		keys := flags
		if socket := node.CPU.SocketOf(d.GPU.CPUs); withCores && socket >= 0 {
			size := node.CPU.CoresPerSocket
			keys = fmt.Sprintf(" Cores=%d-%d", socket*size, (socket+1)*size-1) + keys
		}
		return keys
	}
	for i := 0; i < len(devices); i++ {
		d := devices[i]
		line := "Name=gpu"
		if typ := s.typeOf(d); typ != "" {
			line += " Type=" + typ
		}
		minors := []string{strconv.Itoa(d.GPU.Minor)}
		isAlike := func(next Device) bool { return s.typeOf(next) == s.typeOf(d) && keysOf(next) == keysOf(d) }
		for withLists && !d.isSlice() && i+1 < len(devices) && isAlike(devices[i+1]) {
			i++
			minors = append(minors, strconv.Itoa(devices[i].GPU.Minor))
		}
		switch {
		case d.isSlice():
			line += " MultipleFiles=" + strings.Join(d.Files, ",")
		case len(minors) > 1:
			line += " File=/dev/nvidia[" + strings.Join(minors, ",") + "]"
		default:
			line += " File=" + d.Files[0]
		}
		line += keysOf(d)
		if withLinks {
			line += " Links=" + linksOf(i, devices)
		}
		if withAddresses {
			line += " # " + d.GPU.PCI
		} else if oneIn(s.r, 10) {
			line += "  # replaced in June"
		}
		lines = append(lines, line)
	}
	return lines
}

func linksOf(i int, devices []Device) string {
	counts := make([]string, len(devices))
	for k, peer := range devices {
		counts[k] = strconv.Itoa(devices[i].GPU.NVLinks[peer.GPU.PCI])
	}
	counts[i] = "-1"
	return strings.Join(counts, ",")
}

func (s siteStyle) nodeLine(group *Group, position int, gres string) string {
	cpu := group.Hardware.CPU
	threads := cpu.ThreadsPerCore
	if cpu.Offline != "" {
		threads = 1
	}
	counts := fmt.Sprintf("Sockets=%d CoresPerSocket=%d ThreadsPerCore=%d", cpu.Sockets, cpu.CoresPerSocket, threads)
	addresses := fmt.Sprintf("NodeAddr=127.0.%d.[1-%d]", position+1, len(group.Hosts))
	ports := fmt.Sprintf("Port=[7001-%d]", 7000+len(group.Hosts))
	gres = pick(s.r, "Gres="+gres, "Gres="+gres, "gres="+gres, `Gres="`+gres+`"`)

	var defaults, keys []string
	for _, key := range []string{counts, gres, pick(s.r, "Features=ib,ssd", "Feature=ib"), "Weight=20"} {
		if oneIn(s.r, 4) {
			defaults = append(defaults, key)
		} else {
			keys = append(keys, key)
		}
	}
	keys = append(keys, cmp.Or(pick(s.r, "", addresses, addresses, addresses+" "+ports), "TmpDisk=0"))
	s.r.Shuffle(len(keys), func(i, k int) { keys[i], keys[k] = keys[k], keys[i] })

	text := pick(s.r, "", "\n", "# rack "+strconv.Itoa(position)+"\n")
	if len(defaults) > 0 {
		text += "NodeName=DEFAULT " + strings.Join(defaults, " ") + "\n"
	}
	text += "NodeName=" + group.list
	for _, key := range keys {
		text += pick(s.r, " ", " ", " ", "\t", " \\\n    ") + key
	}
	return text + pick(s.r, "", "", "  # under warranty") + "\n"
}

// Node returns the hardware of one of the group's hosts.
func (g *Group) Node(host string) *Node {
	node := g.Hardware.Clone()
	node.Host = host
	return node
}
