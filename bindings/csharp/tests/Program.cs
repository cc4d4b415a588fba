// Runs the named tests on one provider, in a folder of the models that test_csharp.py writes,
// and prints a line of JSON for each. A test is a public method of a class named *Tests.
// With --public-api, it lists the package's public names instead.
using System.Reflection;
using System.Text.Json;

if (args is ["--public-api"])
{
    Console.WriteLine(string.Join("\n", PublicApi.Lines()));
    return;
}
Check.Provider = args[0];
IEnumerable<MethodInfo> tests = typeof(Check).Assembly.GetTypes()
    .Where(type => type.Name.EndsWith("Tests", StringComparison.Ordinal))
    .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static))
    .Where(test => args.Contains(test.Name));
foreach (MethodInfo test in tests)
{
    string failure = "";
    try
    {
        test.Invoke(null, null);
        Check.That(!Check.HasNativeObjects());
    }
    catch (Exception error)
    {
        failure = (error.InnerException ?? error).ToString();
        Check.Collect();
    }
    Console.WriteLine(JsonSerializer.Serialize(new[] { test.Name, failure }));
}
