//go:build compat

package released

import (
	"go/types"
	"path"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// load returns the types of a version's packages.
func (p program) load(t *testing.T, patterns ...string) []*types.Package {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{Dir: p.source, Mode: packages.NeedName | packages.NeedTypes, BuildFlags: []string{"-trimpath"}}, patterns...)
	check(t, err)
	var all []*types.Package
	for _, pkg := range loaded {
		if len(pkg.Errors) > 0 {
			t.Fatalf("%s: package %s: %v", p.name, pkg.PkgPath, pkg.Errors)
		}
		all = append(all, pkg.Types)
	}
	return all
}

// tags adds the path of each field under a type, as the given struct tag spells
// it. A map's key is "*".
func tags(f facts, tag, prefix string, typ types.Type) {
	switch typ := typ.Underlying().(type) {
	case *types.Map:
		tags(f, tag, prefix+".*", typ.Elem())
	case interface{ Elem() types.Type }:
		tags(f, tag, prefix, typ.Elem())
	case *types.Struct:
		for i := range typ.NumFields() {
			name, _, _ := strings.Cut(reflect.StructTag(typ.Tag(i)).Get(tag), ",")
			if field := typ.Field(i); field.Embedded() && name == "" {
				tags(f, tag, prefix, field.Type())
			} else if name != "" && name != "-" {
				f[prefix+"."+name] = true
				tags(f, tag, prefix+"."+name, field.Type())
			}
		}
	}
}

func releasedType(t *testing.T, pkg, name string) types.Type {
	t.Helper()
	return old.load(t, pkg)[0].Scope().Lookup(name).Type()
}

// The other tests serve with this config, which shows that each key is still taken.
func TestConfigUsesEveryKey(t *testing.T) {
	keys, written, used := facts{}, facts{}, facts{}
	tags(keys, "toml", "", releasedType(t, "./internal/config", "Config"))
	var config map[string]any
	check(t, toml.Unmarshal([]byte(read(t, "testdata/cofferdam.toml")), &config))
	written.addKeys("", config)
	for key := range keys {
		for other := range written {
			if matches, _ := path.Match(strings.ReplaceAll(key, ".", "/"), strings.ReplaceAll(other, ".", "/")); matches {
				used[key] = true
			}
		}
	}
	keys.within(t, used, "testdata/cofferdam.toml lacks")
}

func TestGoNames(t *testing.T) {
	out, err := packages.Load(&packages.Config{Dir: old.source, Mode: packages.NeedName}, "./...")
	check(t, err)
	var public []string
	for _, pkg := range out {
		if pkg.Name != "main" && !strings.Contains(pkg.PkgPath, "/internal/") {
			public = append(public, pkg.PkgPath)
		}
	}
	if len(public) == 0 {
		t.Fatal("the released version has no packages")
	}
	before, after := old.load(t, public...), current.load(t, public...)
	report := apidiff.ModuleChanges(&apidiff.Module{Path: "cofferdam", Packages: before}, &apidiff.Module{Path: "cofferdam", Packages: after})

	// No other module can name an internal type, so its folder is no promise. Nor
	// is a type changed by moving there, if an alias stays. apidiff looks no further
	// at such a type, so its members are compared here.
	// The ledger's type was renamed. Nothing exported made one, so a program outside
	// could only leave that field nil.
	aliases := []string{"cofferdam/internal/policy.Ledger", "Store"}
	for _, pkg := range after {
		for _, name := range pkg.Scope().Names() {
			if alias, ok := pkg.Scope().Lookup(name).Type().(*types.Alias); ok {
				aliases = append(aliases, types.Unalias(alias).String(), pkg.Path()+"."+name)
			}
		}
	}
	unalias, qualifier := strings.NewReplacer(aliases...), regexp.MustCompile(`cofferdam/[\w/]+\.`)
	plain := func(text string) string { return qualifier.ReplaceAllString(unalias.Replace(text), "") }
	retyped := regexp.MustCompile(`changed from (.*) to (.*)$`)
	for _, change := range report.Changes {
		sides := retyped.FindStringSubmatch(plain(change.Message))
		if moved := sides != nil && sides[1] == sides[2]; !change.Compatible && !moved {
			t.Error(change.Message)
		}
	}
	members(before, plain).within(t, members(after, plain), lost)
}

// members lists the exported fields and methods of the exported types.
func members(all []*types.Package, plain func(string) string) facts {
	f := facts{}
	for _, pkg := range all {
		for _, name := range pkg.Scope().Names() {
			named, ok := pkg.Scope().Lookup(name).(*types.TypeName)
			if !ok || !named.Exported() {
				continue
			}
			add := func(member types.Object, fact string) {
				if member.Exported() {
					f.add("%s.%s.%s %s", pkg.Name(), name, member.Name(), plain(fact))
				}
			}
			if fields, ok := named.Type().Underlying().(*types.Struct); ok {
				for field := range fields.Fields() {
					add(field, "is a "+field.Type().String())
				}
			}
			for method := range types.NewMethodSet(types.NewPointer(named.Type())).Methods() {
				signature := method.Type().(*types.Signature)
				add(method.Obj(), "takes "+unnamed(signature.Params())+" and returns "+unnamed(signature.Results()))
			}
		}
	}
	return f
}

func unnamed(tuple *types.Tuple) string {
	var each []string
	for variable := range tuple.Variables() {
		each = append(each, variable.Type().String())
	}
	return "(" + strings.Join(each, ", ") + ")"
}
