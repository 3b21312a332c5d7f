apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: require-tags
  labels:
    stepwell.dev/tier: strict
    stepwell.dev/category: governance
  annotations:
    policies.kyverno.io/title: Required tags
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      Every AWS resource that takes tags has the required ones, of its own or from the provider's default_tags.
spec:
  validationActions: [Deny]
  evaluation: {mode: JSON, admission: {enabled: false}, background: {enabled: false}}
  # Kyverno's webhook demands a resource rule even in JSON mode. This one matches nothing in a cluster.
  matchConstraints:
    resourceRules: [{apiGroups: [stepwell.dev], apiVersions: ["*"], operations: [CREATE], resources: [plans]}]
  variables:
    # Tune: the tags that must be present and not empty.
    - name: required
      expression: "['env', 'owner']"
    - name: written
      expression: >-
        object.?resource_changes.orValue([])
          .filter(r, r.mode == 'managed' && ('create' in r.change.actions || 'update' in r.change.actions))
    - name: hasDefaults
      expression: >-
        cel.bind(all, object.?configuration.?provider_config.orValue({}), all.exists(key,
          all[key].?full_name.orValue('').endsWith('/aws') && all[key].?expressions.?default_tags.hasValue()))
    # tags_all is tags with default_tags. It is unknown when any value is unknown or empty, and when there are no tags
    # at all. Then the resource's own tags decide, and if it has some, default_tags is trusted to supply the rest.
    # One unknown value can hide the whole map, and then only default_tags can vouch for it.
    - name: offenders
      expression: >-
        variables.written.filter(r, r.type.startsWith('aws_') && cel.bind(a, r.change.after,
          cel.bind(unknown, r.change.after_unknown, unknown.?tags_all.orValue(false) != true
            ? has(a.tags_all) && variables.required.exists(key, a.tags_all[?key].orValue('') == ''
                && !unknown.?tags_all[?key].hasValue())
            : !has(a.tags) ? !variables.hasDefaults
            : variables.required.exists(key, a.?tags[?key].hasValue()
                ? a.tags[key] in [dyn(null), dyn('')]
                : !unknown.?tags[?key].hasValue() && !(variables.hasDefaults
                    && (a.tags != null && size(a.tags) > 0 || size(unknown.?tags.orValue({})) > 0))))))
          .map(r, r.address)
    # How many addresses the message names.
    - name: shown
      expression: "10"
  validations:
    - expression: size(variables.offenders) == 0
      messageExpression: >-
        'Resources must have the tags ' + variables.required.join(', ') + '. Add them with values known at plan time,'
        + ' or set default_tags. Found '
        + string(size(variables.offenders)) + ': '
        + variables.offenders.sort().slice(0, math.least(size(variables.offenders), variables.shown)).join(', ')
        + (size(variables.offenders) > variables.shown ? ', ...' : '')
