apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: no-wildcard-iam
  labels:
    stepwell.dev/tier: baseline
    stepwell.dev/category: security
  annotations:
    policies.kyverno.io/title: No wildcard IAM
    policies.kyverno.io/severity: critical
    policies.kyverno.io/description: >-
      No AWS identity is allowed every action, every action of a service, or everything but a NotAction list, and no
      role trusts everyone.
spec:
  validationActions: [Deny]
  evaluation: {mode: JSON, admission: {enabled: false}, background: {enabled: false}}
  # Kyverno's webhook demands a resource rule even in JSON mode. This one matches nothing in a cluster.
  matchConstraints:
    resourceRules: [{apiGroups: [stepwell.dev], apiVersions: ["*"], operations: [CREATE], resources: [plans]}]
  variables:
    # Tune: the actions that are too wide. As it stands "*", "*:*" and "s3:*" are, and "s3:Get*" is not.
    - name: wildcard
      expression: >-
        r'([A-Za-z0-9*-]+:)?\*'
    # Tune: the managed policies that amount to a wildcard.
    - name: managed
      expression: >-
        r'^arn:[a-z-]+:iam::aws:policy/(AdministratorAccess|PowerUserAccess|IAMFullAccess)$'
    # Tune: the condition keys that make a role's trust in "*" private.
    - name: narrowingKeys
      expression: >-
        'aws:Principal(Arn|Account|OrgID|OrgPaths)|aws:Source(Arn|Account|OrgID|OrgPaths)|aws:userid'
    - name: kept
      expression: object.?resource_changes.orValue([]).filter(r, r.mode == 'managed' && r.change.after != null)
    # Kyverno 1.17 has no JSON parser in this mode, so patterns take a document apart. `flat` is one string, or one
    # character that is no brace. A statement nests braces at most three deep, in its Condition.
    - name: flat
      expression: >-
        r'(?:[^{}"]|"(?:[^"\\]|\\.)*")'
    - name: statement
      expression: >-
        r'"(?:[^"\\]|\\.)*"|\{(?:_|\{(?:_|\{_*\})*\})*\}'.replace('_', variables.flat)
    - name: everyone
      expression: >-
        r'"NotPrincipal"\s*:|"Principal"\s*:\s*("\*"|\{_*"\*")'.replace('_', variables.flat)
    - name: narrowed
      expression: >-
        r'(?i)"(ForAnyValue:)?(StringEquals|StringEqualsIgnoreCase|StringLike|ArnEquals|ArnLike|IpAddress)"\s*:\s*\{'
        + variables.flat + '*"(' + variables.narrowingKeys + r')"\s*:\s*\[?\s*"[^*]'
    - name: wideAction
      expression: >-
        r'"NotAction"\s*:|"Action"\s*:\s*(\[(\s*"[^"]*"\s*,)*\s*)?"' + variables.wildcard + '"'
    - name: documentKey
      expression: >-
        {'aws_iam_policy': 'policy', 'aws_iam_role_policy': 'policy', 'aws_iam_user_policy': 'policy',
         'aws_iam_group_policy': 'policy', 'aws_ssoadmin_permission_set_inline_policy': 'inline_policy',
         'aws_iam_role': 'assume_role_policy'}
    - name: iam
      expression: variables.kept.filter(r, r.type.startsWith('aws_iam_') || r.type.startsWith('aws_ssoadmin_'))
    - name: pending
      expression: >-
        variables.iam.exists(r, r.type in variables.documentKey && !(variables.documentKey[r.type] in r.change.after)
          || r.type == 'aws_iam_role' && r.change.after.?inline_policy.orValue([]).exists(p, !has(p.policy)))
    # A document that waits for an ARN still shows its statements, if aws_iam_policy_document builds it.
    - name: deferred
      expression: >-
        !variables.pending ? [] :
        object.resource_changes.filter(r, r.mode == 'data' && r.type == 'aws_iam_policy_document' && r.change.after != null)
    - name: judged
      expression: >-
        ['policy', 'inline_policy', 'assume_role_policy', 'statement', 'source_policy_documents',
         'override_policy_documents', 'policy_arn', 'policy_arns', 'managed_policy_arn', 'managed_policy_arns']
    # Each id is an argument's address in the configuration, which has no indexes.
    - name: unknown
      expression: >-
        (variables.iam + variables.deferred).map(r, variables.judged.filter(key,
          [r.change.?after_unknown[?key].orValue(dyn(false))].flatten()
            .exists(u, dyn(u) == true || dyn(u) != false && dyn(u).?policy.hasValue())).map(key, {
          'address': dyn(r.address), 'type': dyn(r.type), 'key': dyn(key),
          'id': dyn(r.address.findAll(r'\["(?:[^"\\]|\\.)*"\]|\[\d+\]|[^\[]+').filter(part, !part.startsWith('[')).join('')
            + '.' + key)})).flatten()
    # Only the configuration says where an unknown value comes from. CEL cannot recurse, so it is walked level by level.
    - name: level0
      expression: "[{'path': dyn(''), 'call': dyn({'module': object.?configuration.?root_module.orValue({})})}]"
    - name: level1
      expression: >-
        variables.level0.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level2
      expression: >-
        variables.level1.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level3
      expression: >-
        variables.level2.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level4
      expression: >-
        variables.level3.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level5
      expression: >-
        variables.level4.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level6
      expression: >-
        variables.level5.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level7
      expression: >-
        variables.level6.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: level8
      expression: >-
        variables.level7.map(m, cel.bind(calls, m.call.?module.?module_calls.orValue({}),
          calls.map(n, {'path': dyn(m.path + 'module.' + n + '.'), 'call': dyn(calls[n])}))).flatten()
    - name: arguments
      expression: >-
        (variables.level0 + variables.level1 + variables.level2 + variables.level3 + variables.level4
         + variables.level5 + variables.level6 + variables.level7 + variables.level8)
          .map(m, m.call.?module.?resources.orValue([]).filter(c, c.address.matches('aws_(iam|ssoadmin)_')).map(c,
            variables.judged.filter(key, c.?expressions[?key].hasValue()).map(key, {
              'id': dyn(m.path + c.address + '.' + key),
              'references': dyn([c.expressions[key]].flatten().map(e, e.?policy.orValue(e).?references.orValue([])).flatten()
                .filter(ref, !(ref in ['count.index', 'each.key'] || m.path == '' && ref.startsWith('var.'))))})))
          .flatten(2).filter(a, size(a.references) > 0)
    - name: given
      expression: variables.arguments.map(a, a.id)
    - name: built
      expression: >-
        variables.arguments.filter(a, a.references.all(ref, ref.matches(r'^data\.aws_iam_policy_document\.'))).map(a, a.id)
    - name: withInline
      expression: variables.iam.filter(r, r.type == 'aws_iam_role' && has(r.change.after.inline_policy)).map(r, r.address)
    - name: lookedUp
      expression: variables.arguments.filter(a, a.references.exists(ref, ref.startsWith('data.'))).map(a, a.id)
    - name: createsPolicy
      expression: variables.iam.exists(r, r.type == 'aws_iam_policy' && 'create' in r.change.actions)
    # A role's own two lists are unknown when they are omitted, too. An unknown ARN is taken for that of a policy
    # that this plan creates, which is judged itself.
    - name: hidden
      expression: >-
        variables.unknown.filter(u, cel.bind(isOmitted, u.type == 'aws_iam_role' && u.key != 'assume_role_policy'
            && !(u.id in variables.given) && !(u.key == 'inline_policy' && u.address in variables.withInline),
          !isOmitted && (u.key.contains('_arn') ? !variables.createsPolicy || u.id in variables.lookedUp
            : !(u.id in variables.built))))
          .map(u, u.address)
    # A role's inline_policy and managed_policy_arns also mirror other resources, so it answers only for what it adds.
    - name: entries
      expression: >-
        variables.iam.map(r, cel.bind(a, r.change.after,
          cel.bind(added, ['inline_policy', 'managed_policy_arns'].map(key, r.type != 'aws_iam_role' ? [] :
              [a[?key].orValue(dyn(null))].flatten().filter(x, dyn(x) != null
                && ('create' in r.change.actions || !(x in [r.change.before[key]].flatten())))), {
            'address': dyn(r.address),
            'documents': dyn((r.type in variables.documentKey ? [a[?variables.documentKey[r.type]].orValue(dyn(null))] : [])
              + added[0].map(p, p.?policy.orValue(dyn(null)))),
            'arns': dyn(r.type == 'aws_iam_role' ? added[1] :
              ['policy_arn', 'policy_arns', 'managed_policy_arn', 'managed_policy_arns']
                .map(key, a[?key].orValue(dyn(null))).flatten()),
            'statements': dyn([])})))
        + variables.deferred.map(r, {
            'address': dyn(r.address),
            'documents': dyn(['source_policy_documents', 'override_policy_documents']
              .map(key, r.change.after[?key].orValue(dyn(null))).flatten()),
            'arns': dyn([]),
            'statements': dyn(r.change.after.?statement.orValue([]))})
    # A statement with a principal belongs to a resource or a trust policy, where "kms:*" for the account is usual.
    # A plan omits an unknown list, and shows an unknown action as null. Both count as "*".
    - name: offenders
      expression: >-
        variables.entries.filter(e,
          e.address in variables.hidden
          || e.arns.exists(arn, arn != null && arn.matches(variables.managed))
          || e.documents.exists(d, d != null && d.trim().startsWith('{')
            && d.trim().substring(1).findAll(variables.statement).exists(s, s.matches(r'"Effect"\s*:\s*"Allow"')
              && (s.matches(r'"(Not)?Principal"\s*:')
                ? s.matches(r'(?i)"(sts:[^"]*|\*)"') && s.matches(variables.everyone) && !s.matches(variables.narrowed)
                : s.matches(variables.wideAction))))
          || e.statements.exists(s, s.?effect.orValue(dyn(null)) != 'Deny'
            && cel.bind(actions, s.?actions.orValue(dyn(['*'])) == null ? []
                : s.?actions.orValue(['*']).map(a, dyn(a) == null ? '*' : string(a)),
              size(s.?principals.orValue([{}]) + s.?not_principals.orValue([])) > 0
                ? actions.exists(a, a.matches(r'(?i)^(sts:|\*$)'))
                  && s.?principals.orValue([{}]).exists(p, '*' in p.?identifiers.orValue(['*']))
                  && !s.?condition.orValue([]).exists(c,
                       ('"' + c.?test.orValue('') + '":{"' + c.?variable.orValue('') + '":"x').matches(variables.narrowed)
                       && !('*' in c[?'values'].orValue([])))
                : !(s.?not_actions.orValue(dyn('?')) in [dyn(null), dyn([])])
                  || actions.exists(a, a.matches('^' + variables.wildcard + '$')))))
          .map(e, e.address)
    # How many addresses the message names.
    - name: shown
      expression: "10"
  validations:
    - expression: size(variables.offenders) == 0
      messageExpression: >-
        'IAM must not grant wildcards. List the actions and the principals that are needed. What is unknown until apply'
        + ' counts as a wildcard: in place of jsonencode, give the json of an aws_iam_policy_document directly. Found '
        + string(size(variables.offenders)) + ': '
        + variables.offenders.sort().slice(0, math.least(size(variables.offenders), variables.shown)).join(', ')
        + (size(variables.offenders) > variables.shown ? ', ...' : '')
