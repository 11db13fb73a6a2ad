package sitesync

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gresgen/internal/planner"
	"gresgen/internal/slurm"
	"gresgen/internal/slurm/edit"
)

// addNodeLines puts each new node after the last line of its kind, so that it gets the same NodeName=DEFAULT.
func (s *syncer) addNodeLines(lines *edit.NodeLines, added []*change) {
	for _, c := range added {
		after := s.lastDefLike(c.similar)
		lines.Add(after, c.Name, edit.Text("NodeName="+c.Name+" "+c.nodeKeys(after)))
		s.notices.Hint(c.Name, "a new node gets no partition by name, and no keys such as Weight=", c.howToServe())
		if inherited := c.inheritedFromOtherNodes(after); inherited != "" {
			s.notices.Warn(c.Name, "the new line gets "+inherited+" from a NodeName=DEFAULT that was written "+
				"for other nodes", "make sure that this is true of it")
		}
	}
}

func isWrittenForNewNodes(key string) bool {
	return strings.EqualFold(key, "NodeName") || slurm.IsHardwareKey(key)
}

// inheritedFromOtherNodes returns the defaults that a new node gets although
// the line that it follows is about other GPUs or cloud nodes, or "".
func (c *change) inheritedFromOtherNodes(after *slurm.NodeDef) string {
	gres, _ := slurm.ParseGres(c.gres)
	if after == nil || slices.Equal(after.Offers.Of(slurm.GPU), gres.Of(slurm.GPU)) && !after.IsCloud() {
		return ""
	}
	var inherited []string
	for _, key := range slices.Sorted(maps.Keys(after.Defaults)) {
		word, _ := slurm.NodeKey.Find(key)
		if !isWrittenForNewNodes(key) {
			inherited = append(inherited, cmp.Or(word.Name, key)+"="+after.Defaults[key].Value)
		}
	}
	return strings.Join(inherited, " ")
}

// howToServe says how a new node gets what the hardware does not tell.
func (c *change) howToServe() string {
	if c.similar == nil || !c.getsGresOf(c.similar) {
		return "add them by hand, or copy another node's with --like NODE"
	}
	twin := c.similar.Names[len(c.similar.Names)-1]
	return "to copy those of " + twin + ", which has the same GPUs, add --like " + twin
}

func (s *syncer) tellOfNewNodes(added []*change) {
	for _, c := range added {
		if aliases := c.Inv.Aliases; len(aliases) > 0 && c.Name == c.Inv.Host {
			s.notices.Warn(c.Name, "the new node is named after its host", "if Slurm should call it "+aliases[0]+
				", run sync for it alone with --node-name "+aliases[0])
		}
		if s.Site.Dynamic() {
			s.notices.Warn(c.Name, "a node line makes a node static", "if this is a dynamic node, leave its inventory out")
		}
		if s.Site.HasTopology() {
			s.notices.Hint(c.Name, "the site has a topology", "give the new node its place in topology.conf")
		}
	}
}

// lastDefLike returns the last line with the same Gres= as similar, or else the last line of all.
// Cloud nodes come into question only if there are no others.
func (s *syncer) lastDefLike(similar *slurm.NodeDef) *slurm.NodeDef {
	var lastCloud *slurm.NodeDef
	for _, def := range slices.Backward(s.Site.Conf.Defs) {
		if similar != nil && def.Gres.Value != similar.Gres.Value {
			continue
		}
		if !def.IsCloud() {
			return def
		}
		lastCloud = cmp.Or(lastCloud, def)
	}
	return lastCloud
}

// nodeKeys returns a new node's line without its name. It overrides whatever the defaults say about hardware.
func (c *change) nodeKeys(after *slurm.NodeDef) string {
	var defaults slurm.Defaults
	if after != nil {
		defaults = after.Defaults
	}
	planned := c.planned
	keys := c.countKeys(defaults) + fmt.Sprintf(" RealMemory=%d Gres=%s", planned.RealMemory, slurm.QuoteValue(c.gres))
	if c.featurePrefix == "" {
		return keys
	}
	inherited := slurm.Items(defaults["features"].Value)
	isOurs := func(feature string) bool { return strings.HasPrefix(feature, c.featurePrefix) }
	if features := replaceItems(inherited, isOurs, planned.Features); !slices.Equal(features, inherited) {
		keys += " Features=" + slurm.QuoteValue(strings.Join(features, ","))
	}
	return keys
}

func (c *change) countKeys(defaults slurm.Defaults) string {
	keys := planner.CountsOf(c.planned).String()
	if defaults["socketsperboard"].Value != "" || defaults["boards"].Value != "" {
		return strings.Replace(keys, "Sockets=", "Boards=1 SocketsPerBoard=", 1)
	}
	return keys
}

// getsGresOf reports whether the node's new Gres= means the same as another line's.
func (c *change) getsGresOf(def *slurm.NodeDef) bool {
	gres, _ := slurm.ParseGres(c.gres)
	return gres.SameAs(def.Offers)
}
