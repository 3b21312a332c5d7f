apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: allowed-instance-types
  labels:
    stepwell.dev/tier: strict
    stepwell.dev/category: cost
  annotations:
    policies.kyverno.io/title: Allowed instance types
    policies.kyverno.io/severity: medium
    policies.kyverno.io/description: >-
      New and resized AWS instances, node groups, databases and caches use the listed families and sizes.
spec:
  validationActions: [Deny]
  evaluation: {mode: JSON, admission: {enabled: false}, background: {enabled: false}}
  # Kyverno's webhook demands a resource rule even in JSON mode. This one matches nothing in a cluster.
  matchConstraints:
    resourceRules: [{apiGroups: [stepwell.dev], apiVersions: ["*"], operations: [CREATE], resources: [plans]}]
  variables:
    # Tune: the types to allow, matched without a db. or cache. prefix. As it stands: burstable, general, compute and
    # memory families up to 2xlarge, and Aurora Serverless.
    - name: allowed
      expression: >-
        r'^((t[34]|[mcr][5-8])[a-z]*(-flex)?\.(nano|micro|small|medium|large|xlarge|2xlarge)|serverless)$'
    - name: attribute
      expression: >-
        {'aws_instance': 'instance_type', 'aws_spot_instance_request': 'instance_type',
         'aws_launch_template': 'instance_type', 'aws_launch_configuration': 'instance_type',
         'aws_eks_node_group': 'instance_types', 'aws_autoscaling_group': 'mixed_instances_policy',
         'aws_db_instance': 'instance_class', 'aws_rds_cluster_instance': 'instance_class',
         'aws_rds_cluster': 'db_cluster_instance_class', 'aws_docdb_cluster_instance': 'instance_class',
         'aws_neptune_cluster_instance': 'instance_class', 'aws_elasticache_cluster': 'node_type',
         'aws_elasticache_replication_group': 'node_type', 'aws_memorydb_cluster': 'node_type'}
    - name: written
      expression: >-
        object.?resource_changes.orValue([])
          .filter(r, r.mode == 'managed' && ('create' in r.change.actions || 'update' in r.change.actions))
    # An omitted type is unknown too, where a template, another cache or a default supplies it.
    - name: unknown
      expression: >-
        variables.written.filter(r, r.type in variables.attribute
          && r.change.?after_unknown[?variables.attribute[r.type]].orValue(dyn(false)) == true
          && !(r.type in ['aws_eks_node_group', 'aws_autoscaling_group']) && !r.type.startsWith('aws_elasticache_')
          && size(r.change.after.?launch_template.orValue([])) == 0)
    - name: offenders
      expression: >-
        variables.written.filter(r, r.type in variables.attribute && cel.bind(key, variables.attribute[r.type],
          cel.bind(value, r.change.after[?key].orValue(dyn(null)),
            value != null && ('create' in r.change.actions || value != r.change.before[key])
            && (r.type != 'aws_autoscaling_group' ? [value].flatten() :
                value.map(p, p.?launch_template.orValue([])).flatten().map(t, t.?override.orValue([])).flatten()
                  .map(o, o.?instance_type.orValue(dyn(null))))
              .exists(t, t != null && t != '' && !t.replace('db.', '').replace('cache.', '').matches(variables.allowed)))))
          .map(r, r.address) + variables.unknown.map(r, r.address)
    # How many addresses the message names.
    - name: shown
      expression: "10"
  validations:
    - expression: size(variables.offenders) == 0
      messageExpression: >-
        'Instance types must be among those that this policy allows, and known at plan time. Choose a smaller or more common type. Found '
        + string(size(variables.offenders)) + ': '
        + variables.offenders.sort().slice(0, math.least(size(variables.offenders), variables.shown)).join(', ')
        + (size(variables.offenders) > variables.shown ? ', ...' : '')
