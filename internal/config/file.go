package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"gresgen/internal/hostlist"
	"gresgen/internal/text"
)

// DefaultPath is the config file that is read, if it exists, when none is named.
const DefaultPath = "/etc/gresgen/config.yaml"

// The limits on a config file. Aliases count as often as they are used.
const (
	MaxSize   = 4 * text.MiB
	maxValues = 100_000
	maxNames  = 1 << 20
)

// File is a parsed config file. The zero value sets nothing.
type File struct {
	changes   []Change
	overrides []override
	// byNode gives the overrides that name each node, in order.
	byNode map[string][]int
}

type override struct {
	origin  string
	changes []Change
}

type parser struct {
	path          string
	values, names int
	file          File
}

// Parse reads the text of a config file. Path names it in messages.
func Parse(path string, data []byte) (*File, error) {
	p := parser{path: path, file: File{byNode: map[string][]int{}}}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for documents := 0; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return &p.file, nil
		} else if err != nil {
			hint := "a value with {{ at its start or \": \" inside needs quotes"
			if bytes.Contains(data, []byte("\n\t")) {
				hint = "indent with spaces, not tabs"
			} else if bytes.Contains(data, []byte("\u00a0")) {
				hint = "replace its no-break spaces, which come with text copied from a web page"
			}
			return nil, fmt.Errorf("%s is not valid YAML, or is cut short: %s; %s", path, strings.TrimPrefix(err.Error(), "yaml: "), hint)
		}
		root := document.Content[0]
		if root.Tag == "!!null" {
			continue
		}
		if documents++; documents > 1 {
			return nil, p.errorAt(root, "a second YAML document starts here; remove the --- before it")
		}
		var err error
		if p.file.changes, err = p.settings(root, "overrides", p.addOverrides); err != nil {
			return nil, err
		}
	}
}

func (p *parser) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", p.path, node.Line) }

func (p *parser) errorAt(node *yaml.Node, message string) error {
	return errors.New(p.at(node) + ": " + message)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// settings reads a mapping of options, in which one more key goes to special.
func (p *parser) settings(mapping *yaml.Node, specialKey string, special func(*yaml.Node) error) (changes []Change, err error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, p.errorAt(mapping, "this is no gresgen config; write one `key: value` a line, such as `type-style: short`")
	}
	seen := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], resolve(mapping.Content[i+1])
		option, known := Find(key.Value)
		switch {
		case seen[key.Value] != 0:
			return nil, p.errorAt(key, fmt.Sprintf("%s is already set on line %d; give it once, with a list if it has several values", key.Value, seen[key.Value]))
		case !known && key.Value != specialKey:
			return nil, p.errorAt(key, unknownKey(key.Value, specialKey, mapping))
		case value.Tag == "!!null":
			return nil, p.errorAt(key, key.Value+" has no value; give one, or remove the key")
		case !known:
			err = special(value)
		default:
			err = p.eachValue(option, value, func(node *yaml.Node, value string) error {
				change, err := option.Parse(value, p.at(node)+": "+option.Name+": "+shown(value))
				changes = append(changes, change)
				return err
			})
		}
		if seen[key.Value] = key.Line; err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func unknownKey(key, specialKey string, mapping *yaml.Node) string {
	for _, other := range mapping.Content {
		if other.Value == "gpus" && key == "version" {
			return "this is an inventory, not a config; pass it with --inventory"
		}
	}
	names := []string{specialKey}
	for _, option := range Options {
		names = append(names, option.Name)
	}
	if specialKey == "nodes" && strings.HasPrefix(key, "host") {
		names = names[:1]
	}
	return fmt.Sprintf("unknown key %s; did you mean %s?", text.Quote(key), text.Nearest(key, names))
}

// eachValue visits an option's values as they would be written after its flag.
// A list option takes one value, a list, or pairs: `vram: memory` is vram=memory.
func (p *parser) eachValue(option Option, node *yaml.Node, visit func(*yaml.Node, string) error) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && option.List {
		items = node.Content
	}
	for _, item := range items {
		item = resolve(item)
		if p.values += 1 + len(item.Content); p.values > maxValues {
			return p.errorAt(item, fmt.Sprintf("the file is past the limit of %d values", maxValues))
		}
		var err error
		switch {
		case item.Kind == yaml.ScalarNode:
			err = visit(item, item.Value)
		case item.Kind == yaml.MappingNode && option.List:
			err = p.eachPair(option, item, visit)
		case option.List:
			err = p.errorAt(item, option.Name+" takes a flat list of "+option.Arg)
		default:
			err = p.errorAt(item, option.Name+" takes a single value")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) eachPair(option Option, mapping *yaml.Node, visit func(*yaml.Node, string) error) error {
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := resolve(mapping.Content[i]), resolve(mapping.Content[i+1])
		if key.Kind != yaml.ScalarNode || value.Kind != yaml.ScalarNode {
			return p.errorAt(key, option.Name+" takes a flat list of "+option.Arg+"; a template that starts with {{ needs quotes")
		}
		// YAML makes a pair of "name: T4", which is the selector name:T4.
		joint := "="
		if strings.Contains(option.Arg, "SELECTOR") && (key.Value == "name" || key.Value == "profile") {
			joint = ":"
		}
		if err := visit(key, key.Value+joint+value.Value); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) addOverrides(list *yaml.Node) error {
	if list.Kind != yaml.SequenceNode {
		return p.errorAt(list, "overrides takes a list, each entry starting like `- nodes: gpu[01-16]`")
	}
	for _, entry := range list.Content {
		entry = resolve(entry)
		named := false
		changes, err := p.settings(entry, "nodes", func(nodes *yaml.Node) error {
			named = true
			return p.eachValue(Option{Name: "nodes", Arg: "hostlists", List: true}, nodes, p.addNodes)
		})
		if err != nil {
			return err
		}
		if !named {
			return p.errorAt(entry, "the override has no `nodes:`; give it a hostlist such as gpu[01-16]")
		}
		p.file.overrides = append(p.file.overrides, override{p.at(entry), changes})
	}
	return nil
}

// addNodes records that the override being read is for the nodes in list.
func (p *parser) addNodes(node *yaml.Node, list string) error {
	names, err := hostlist.Expand(list)
	if err != nil {
		return p.errorAt(node, "nodes: "+err.Error())
	}
	if p.names += len(names); p.names > maxNames {
		return p.errorAt(node, fmt.Sprintf("the overrides are past the limit of %d node names", maxNames))
	}
	for _, name := range names {
		if !hostlist.ValidName(name) {
			return p.errorAt(node, "nodes: "+text.Quote(name)+" is no node name; write a hostlist such as gpu[01-16], without wildcards")
		}
		p.file.byNode[name] = append(p.file.byNode[name], len(p.file.overrides))
	}
	return nil
}
