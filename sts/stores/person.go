package stores

import (
	"context"
	"slices"

	"hansa/sts/identity"
)

// PersonName is what rules call the Person store.
const PersonName = "_Person"

// Person answers about whoever the rules are about, from their own provider. Its query is a list of attributes.
type Person struct{}

// Query implements rules.Store.
func (Person) Query(ctx context.Context, query string, _ []string) ([][]string, error) {
	names, person := splitAttributes(query), identity.PersonOf(ctx)
	if person.Attributes == nil {
		return make([][]string, len(names)), nil
	}
	columns, err := person.Attributes(ctx, names)
	if i := slices.Index(names, "samaccountname"); err == nil && i >= 0 {
		columns[i] = []string{person.Name} // which no other provider can give out
	}
	return columns, err
}
