package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// Conf is a slurm.conf or cgroup.conf with the files that it includes.
type Conf struct {
	Path   string
	Errors []SyntaxError
	// Nodes are the node names, in the file's order.
	Nodes []string

	settings map[string]Setting
	defs     map[string]*NodeDef
	// byHostname is keyed by host name, with a full one cut after its first dot.
	byHostname map[string]string
}

// Setting is a value and where it is set.
type Setting struct {
	Pos
	Value string
}

// Has reports whether the value holds word, in any letter case, which is how
// Slurm reads its lists of parameters.
func (s Setting) Has(word string) bool {
	return strings.Contains(strings.ToLower(s.Value), strings.ToLower(word))
}

// Bool reads the value as yes or no, in any of Slurm's spellings.
func (s Setting) Bool() (yes, valid bool) {
	i := slices.Index([]string{"yes", "up", "true", "1", "no", "down", "false", "0"}, strings.ToLower(s.Value))
	return 0 <= i && i < 4, i >= 0
}

// Get returns a top-level setting. An unset one is empty and points at the file.
func (c *Conf) Get(key string) Setting {
	return cmp.Or(c.settings[strings.ToLower(key)], Setting{Pos: Pos{File: c.Path}})
}

// NodeDef is what a node line says, with NodeName=DEFAULT applied and the
// missing counts worked out as Slurm does.
type NodeDef struct {
	Pos
	Gres                                          Setting
	CPUs, Sockets, CoresPerSocket, ThreadsPerCore int
	RealMemory, RestrictedCoresPerGPU             int
	Parameters, State                             string
}

// Def returns the definition of the node with this name, or nil.
func (c *Conf) Def(name string) *NodeDef { return c.defs[name] }

// NodeOfHost returns the node that slurmd would be on the host with this short
// name, or else that name.
func (c *Conf) NodeOfHost(host string) string {
	if c.byHostname[host] == "" && c.defs[host] != nil {
		return host
	}
	// slurmd also tries the host's full name, and last of all "localhost".
	return cmp.Or(c.byHostname[host], c.byHostname[host+"."], c.byHostname["localhost"], host)
}

func readConf(r *reader, path string, version Version) (*Conf, error) {
	conf := &Conf{Path: path, settings: map[string]Setting{}, defs: map[string]*NodeDef{}, byHostname: map[string]string{}}
	defaults := map[string]Setting{}
	r.handle = func(s Statement) error {
		first := s.Pairs[0]
		switch {
		case first.Is("NodeName"):
			if err := conf.addNodes(r, s, defaults, version); err != nil {
				return fmt.Errorf("%s: %w", s.Pos, err)
			}
		case first.Is("ClusterName"):
			r.cluster = first.Value
			fallthrough
		default:
			conf.settings[strings.ToLower(first.Key)] = Setting{s.Pos, first.Value}
		}
		checkSetting(r, s)
		return nil
	}
	err := r.walk(path)
	conf.Errors = r.errors
	return conf, err
}

// decisive are the top-level keys that decide what becomes of a node's GRES.
var decisive = []string{"GresTypes", "SlurmdParameters", "SelectType", "TaskPlugin", "TaskProlog", "ConstrainDevices"}

// checkSetting finds slips in the decisive keys. Other keys are not judged, since
// each release adds some. A slip is one letter in eight, which no real key up to
// 26.05 comes within: HashPlugin is two from TaskPlugin.
func checkSetting(r *reader, s Statement) {
	first := s.Pairs[0]
	_, isBool := Setting{Value: first.Value}.Bool()
	switch {
	case first.Is("NodeName"):
	case first.Is("Gres", "Name") || first.Is(decisive...) && len(s.Pairs) > 1:
		r.fail(s.Pos, "the line cannot start with "+first.Key+"= and hold these keys", "write one setting a line, and Gres= on the NodeName= line")
	case first.Is("ConstrainDevices") && !isBool:
		r.fail(s.Pos, "ConstrainDevices="+text.Quote(first.Value)+" is neither yes nor no", "write yes")
	case !first.Is(decisive...):
		if meant := text.Nearest(first.Key, decisive); text.Distance(first.Key, meant) <= len(meant)/8 {
			r.fail(s.Pos, first.Key+"= is no key", "did you mean "+meant+"=?")
		}
	}
}

// nodeKeys gives the release that added each key of a node line.
var nodeKeys = map[string]Version{
	"BcastAddr": 0, "Boards": 0, "CoreSpecCount": 0, "CoresPerSocket": 0, "CPUs": 0, "CPUSpecList": 0, "CpuBind": 0,
	"Feature": 0, "Features": 0, "Gres": 0, "MemSpecLimit": 0, "NodeAddr": 0, "NodeHostname": 0, "Port": 0, "Procs": 0,
	"RealMemory": 0, "Reason": 0, "Sockets": 0, "SocketsPerBoard": 0, "State": 0, "ThreadsPerCore": 0, "TmpDisk": 0,
	"TRESWeights": 0, "Weight": 0, "RestrictedCoresPerGPU": V2405, "Topology": V2505, "Parameters": V2511,
	"GresConf": V2511, "SuspendTime": V2605,
}

var nodeKeyNames = slices.Sorted(maps.Keys(nodeKeys))

func (c *Conf) addNodes(r *reader, s Statement, defaults map[string]Setting, version Version) error {
	list := s.Pairs[0].Value
	isDefault := strings.EqualFold(list, "DEFAULT")
	keys := defaults
	if !isDefault {
		keys = maps.Clone(defaults)
	}
	for _, p := range s.Pairs[1:] {
		i := slices.IndexFunc(nodeKeyNames, func(key string) bool { return p.Is(key) })
		switch {
		case i < 0 && version <= Newest:
			r.fail(s.Pos, p.Key+"= is no key of a node line", "did you mean "+text.Nearest(p.Key, nodeKeyNames)+"=?")
		case i >= 0 && version < nodeKeys[nodeKeyNames[i]]:
			r.fail(s.Pos, p.Key+"= is unknown before Slurm "+nodeKeys[nodeKeyNames[i]].String(), "remove it")
		case i >= 0:
			keys[nodeKeyNames[i]] = Setting{s.Pos, p.Value}
		}
	}
	if isDefault {
		return nil
	}

	def := newNodeDef(r, s.Pos, keys)
	names, err := r.expand(list)
	hostnames := names
	if own, ok := keys["NodeHostname"]; ok && err == nil {
		hostnames, err = r.expand(own.Value)
	}
	if errors.Is(err, hostlist.ErrTooLong) {
		return err
	} else if err != nil {
		r.fail(s.Pos, err.Error(), "write it like gpu[01-16]")
		return nil
	}
	var again []string
	for i, name := range names {
		if c.defs[name] != nil {
			again = append(again, name)
			continue
		}
		c.defs[name], c.Nodes = def, append(c.Nodes, name)
		if i < len(hostnames) {
			short := hostnames[i][:cmp.Or(strings.IndexByte(hostnames[i], '.')+1, len(hostnames[i]))]
			c.byHostname[short] = cmp.Or(c.byHostname[short], name)
		}
	}
	if len(again) > 0 {
		r.fail(s.Pos, hostlist.Compress(again)+" is already defined at "+c.defs[again[0]].String(), "keep one node line for each node")
	}
	return nil
}

func newNodeDef(r *reader, at Pos, keys map[string]Setting) *NodeDef {
	number := func(key string, bits int) int {
		setting, given := keys[key]
		if !given {
			return 0
		}
		digits, unit := setting.Value, uint64(1)
		if n := len(digits) - 1; n > 0 && (digits[n] == 'k' || digits[n] == 'K') && key == "RealMemory" {
			digits, unit = digits[:n], 1024
		}
		n, err := strconv.ParseUint(digits, 0, bits)
		if err != nil {
			r.fail(setting.Pos, key+"="+text.Quote(setting.Value)+" is no number in range", "write a plain number")
			return 1
		}
		return int(max(n*unit, 1))
	}
	def := &NodeDef{
		Pos: at, Gres: cmp.Or(keys["Gres"], Setting{Pos: at}), Parameters: keys["Parameters"].Value, State: keys["State"].Value,
		CPUs: cmp.Or(number("CPUs", 16), number("Procs", 16)), Sockets: number("Sockets", 16), RealMemory: number("RealMemory", 50),
		CoresPerSocket: max(number("CoresPerSocket", 16), 1), ThreadsPerCore: max(number("ThreadsPerCore", 16), 1),
	}
	if keys["RestrictedCoresPerGPU"].Value != "0" {
		def.RestrictedCoresPerGPU = number("RestrictedCoresPerGPU", 16)
	}
	boards, perSocket := max(number("Boards", 16), 1), def.CoresPerSocket*def.ThreadsPerCore
	switch perBoard := number("SocketsPerBoard", 16); {
	case perBoard > 0:
		def.Sockets = boards * perBoard
	case def.Sockets > 0:
	case def.CPUs > 0 && def.CPUs%perSocket == 0:
		def.Sockets = def.CPUs / perSocket
	default:
		def.Sockets = boards
	}
	if def.Sockets*def.CoresPerSocket >= 1<<16 {
		r.fail(at, "the node has more than 65535 cores", "give the counts that `slurmd -C` prints")
		def.Sockets, def.CoresPerSocket = 1, 1
	}
	if def.CPUs != def.Sockets && def.CPUs != def.Sockets*def.CoresPerSocket {
		def.CPUs = def.Sockets * perSocket
	}
	return def
}
