package stores

import (
	"context"

	"hansa/sts/directory"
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
	_, inDirectory := person.Record.(directory.Record)
	for i := range columns { // by the names that no other provider can give out
		if names[i] == "samaccountname" {
			columns[i] = []string{person.Name}
		} else if names[i] == "tokengroups" && inDirectory {
			columns[i] = person.Groups
		}
	}
	return columns, err
}
