// Writes each public type and member of the package as a line of tests/released/csharp.txt.
using System.Reflection;
using System.Runtime.CompilerServices;
using Tenon;

internal static class PublicApi
{
    private const BindingFlags Declared = BindingFlags.DeclaredOnly | BindingFlags.Instance
        | BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic;

    private static readonly NullabilityInfoContext Nulls = new();

    public static IEnumerable<string> Lines() =>
        typeof(OrtValue).Assembly.GetExportedTypes().SelectMany(Lines);

    private static IEnumerable<string> Lines(Type type)
    {
        string path = $"{type.Namespace}.{Name(type)}";
        return type.GetMembers(Declared)
            .Select(Member)
            .OfType<string>()
            .Select(member => $"{path}.{member}")
            .Concat(Bases(type).Select(parent => $"{path}: is {Name(parent)}"))
            .Append($"{path}: {Kind(type)}{Constraints(type.GetGenericArguments())}");
    }

    // A line for each, so that a type can gain one.
    private static IEnumerable<Type> Bases(Type type) => type.IsEnum
        ? [type.GetEnumUnderlyingType()]
        : type.GetInterfaces().Append(type.BaseType).OfType<Type>().Where(
            parent => parent.IsVisible && parent != typeof(object) && parent != typeof(ValueType));

    private static string Kind(Type type) => type switch
    {
        { IsEnum: true } => "enum",
        { IsValueType: true } => "struct",
        { IsInterface: true } => "interface",
        { IsAbstract: true, IsSealed: true } => "static class",
        { IsAbstract: true } => "abstract class",
        { IsSealed: true } => "sealed class",
        _ => "class",
    };

    private static string? Member(MemberInfo member) => member switch
    {
        FieldInfo { IsLiteral: true, IsPublic: true } constant =>
            $"{constant.Name} = {constant.GetRawConstantValue()}",
        FieldInfo { IsSpecialName: false } field
            when field.IsPublic || field.IsFamily || field.IsFamilyOrAssembly =>
            $"{field.Name}: {(field.IsStatic ? "static " : "")}"
                + $"{(field.IsInitOnly ? "readonly " : "")}{Name(field.FieldType)}",
        // A property is listed by its accessors, so that it can gain a setter.
        MethodBase method when method.IsPublic || method.IsFamily || method.IsFamilyOrAssembly =>
            Method(method),
        _ => null,
    };

    private static string Method(MethodBase method)
    {
        Type[] variables = method.IsGenericMethod ? method.GetGenericArguments() : [];
        string extension = method.IsDefined(typeof(ExtensionAttribute)) ? "this " : "";
        string parameters = string.Join(", ", method.GetParameters().Select(Parameter));
        if (method is not MethodInfo { ReturnParameter: var result })
        {
            return $"new({parameters})";
        }
        string modifiers = (method.IsPublic ? "" : "protected ")
            + (method.IsStatic ? "static " : "");
        return $"{method.Name}{Arguments(variables.Select(each => each.Name))}"
            + $"({extension}{parameters}): {modifiers}{TypeOf(result)}{Constraints(variables)}";
    }

    private static string Parameter(ParameterInfo parameter)
    {
        string prefix = parameter.IsDefined(typeof(ParamArrayAttribute)) ? "params " : "";
        // The two frameworks record a pointer's default differently.
        object? given = parameter.ParameterType == typeof(IntPtr) ? null : parameter.DefaultValue;
        string value = parameter.HasDefaultValue ? $" = {given ?? "default"}" : "";
        return $"{prefix}{TypeOf(parameter)} {parameter.Name}{value}";
    }

    private static string TypeOf(ParameterInfo parameter)
    {
        Type type = parameter.ParameterType;
        if (parameter.GetCustomAttribute<TupleElementNamesAttribute>() is { } tuple)
        {
            IEnumerable<string> items = type.GetGenericArguments()
                .Zip(tuple.TransformNames, (item, name) => $"{Name(item)} {name}");
            return $"({string.Join(", ", items)})";
        }
        bool mayBeNull = !type.IsValueType && !type.IsGenericParameter
            && Nulls.Create(parameter).ReadState == NullabilityState.Nullable;
        return mayBeNull ? $"{Name(type)}?" : Name(type);
    }

    private static string Name(Type type) => type.IsArray
        ? $"{Name(type.GetElementType()!)}[{new string(',', type.GetArrayRank() - 1)}]"
        : type.Name.Split('`')[0] + Arguments(type.GetGenericArguments().Select(Name));

    private static string Arguments(IEnumerable<string> names) =>
        names.Any() ? $"<{string.Join(", ", names)}>" : "";

    private static string Constraints(Type[] variables) => string.Concat(
        from variable in variables
        let constraint = Constraint(variable)
        where constraint != "None"
        select $" where {variable.Name}: {constraint}");

    private static string Constraint(Type variable) =>
        variable.CustomAttributes.Any(each => each.AttributeType.Name == "IsUnmanagedAttribute")
            ? "unmanaged"
            : string.Join(", ", variable.GetGenericParameterConstraints()
                .Select(Name)
                .Prepend(variable.GenericParameterAttributes.ToString()));
}
