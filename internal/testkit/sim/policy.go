package sim

import (
	"math/rand/v2"
	"slices"
	"strconv"
)

// Policy is a valid policy for one node, as gresgen's flags.
type Policy struct {
	Flags []string
	// Excluded has the UUIDs of the devices that the flags exclude.
	Excluded []string
	// Fence is the GRES that hides them, or "off".
	Fence string
}

// RandomPolicy generates a policy under which the node has something to schedule.
func RandomPolicy(r *rand.Rand, n *Node) Policy {
	p := Policy{Fence: pick(r, "excluded", "excluded", "nic", "hidden", "off")}
	p.add("--fence", p.Fence)
	kept := p.excludeSome(r, n.Devices())

	style := pick(r, "autodetect", "autodetect", "short", "none")
	p.add("--type-style", style)
	p.add("--socket-model", pick(r, "package", "package", "numa", "l3"))
	if oneIn(r, 6) {
		p.add("--type", `all=dev{{.Minor}}{{with .Profile}}_{{.}}{{end}}`)
	} else if style != "none" && oneIn(r, 3) {
		p.add("--type", pick(r, kept...).UUID+"=special", "--type-order", "special")
	}
	for _, flag := range []string{
		"--no-cores",
		"--no-links",
		"--node-name=" + n.Host,
		"--attr=vram=memory",
		"--attr=tier=3",
		"--expect=" + strconv.Itoa(len(n.GPUs)),
	} {
		if oneIn(r, 6) {
			p.add(flag)
		}
	}
	p.addShares(r, kept)
	return p
}

// AddFileNames adds stable names, --keep-nvml, both or neither. Stable names need `gresgen link`.
func (p *Policy) AddFileNames(r *rand.Rand) {
	for _, flag := range []string{"--device-names=stable", "--keep-nvml"} {
		if oneIn(r, 2) {
			p.add(flag)
		}
	}
}

func (p *Policy) add(flags ...string) { p.Flags = append(p.Flags, flags...) }

// excludeSome returns the devices that it did not exclude. The first is always one of them.
func (p *Policy) excludeSome(r *rand.Rand, devices []Device) (kept []Device) {
	for i, d := range devices {
		if i == 0 || !oneIn(r, 8) {
			kept = append(kept, d)
			continue
		}
		selector := d.UUID
		if !d.isSlice() {
			selector = pick(r, d.UUID, d.GPU.PCI, d.Files[0])
		}
		p.add("--exclude", selector)
		p.Excluded = append(p.Excluded, d.UUID)
	}
	return kept
}

func (p *Policy) addShares(r *rand.Rand, kept []Device) {
	flag := pick(r, "", "--mps", "--shards")
	amount := strconv.Itoa(pick(r, 1, 4, 100))
	if flag == "" {
		return
	}
	wholeGPUs := slices.DeleteFunc(slices.Clone(kept), Device.isSlice)
	if len(wholeGPUs) == 0 || oneIn(r, 2) {
		p.add(flag, amount)
	} else {
		for range 1 + r.IntN(3) {
			gpu := pick(r, wholeGPUs...).GPU
			p.add(flag, gpu.PCI+"="+pick(r, amount, "2G"))
		}
	}
	if flag == "--mps" && !oneIn(r, 3) {
		p.add("--mps-sharing", pick(r, "one", "all"))
	}
}

func (d Device) isSlice() bool { return d.Profile != "" }
